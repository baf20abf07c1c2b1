"""An ordinary API. It knows nothing of payments: the gateway in front of it takes them."""

import os
import re
import secrets
from collections import Counter
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException, Path, Query
from fastapi.security import APIKeyHeader
from pydantic import BaseModel, Field

API_KEY = os.environ["UPSTREAM_API_KEY"]
KEY_HEADER = APIKeyHeader(name="X-API-Key", scheme_name="api_key")


def require_key(key: Annotated[str, Depends(KEY_HEADER)]) -> None:
    """Only the gateway has the key, so nobody gets around paying."""
    if not secrets.compare_digest(key.encode(), API_KEY.encode()):
        raise HTTPException(status_code=401)


app = FastAPI(title="Text tools", dependencies=[Depends(require_key)])


class Text(BaseModel):
    text: str = Field(min_length=1, max_length=100_000, examples=["To be, or not to be."])
    limit: int = Field(default=5, ge=1, le=100, description="How many words to return.")


class Keyword(BaseModel):
    word: str
    count: int


class Keywords(BaseModel):
    keywords: list[Keyword]


class Slug(BaseModel):
    slug: str


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


@app.post("/keywords", operation_id="keywords")
def keywords(body: Text) -> Keywords:
    """Finds the most frequent words in a text."""
    frequent = Counter(words(body.text)).most_common(body.limit)
    return Keywords(keywords=[Keyword(word=word, count=count) for word, count in frequent])


@app.get("/slugs/{title}", operation_id="slug")
def slug(
    title: Annotated[str, Path(min_length=1, max_length=200, examples=["Hello, World!"])],
    separator: Annotated[str, Query(pattern="^[-_]$")] = "-",
) -> Slug:
    """Turns a title into a name for a URL."""
    return Slug(slug=separator.join(words(title)))
