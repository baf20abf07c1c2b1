//! The usual sizes, and random documents of those sizes.

use std::iter::repeat_with;

use fastrand::Rng;
use serde::Serialize;
use serde_json::{Map, Value, json};

#[derive(Clone, Copy, PartialEq, Serialize)]
pub struct Size {
    pub usual: usize,
    pub unit: &'static str,
}

/// A manifest lists 25 at most.
pub const SERVICES: Size = Size { usual: 2, unit: "services" };
pub const FIELDS: Size = Size { usual: 20, unit: "fields" };
/// Of about 100 bytes each, in both the input and the output.
pub const RECORDS: Size = Size { usual: 500, unit: "records" };
pub const FILE: Size = Size { usual: 1000, unit: "kB" };
pub const PAYMENTS: Size = Size { usual: 1, unit: "payment" };
pub const FINDINGS: Size = Size { usual: 5, unit: "findings" };
pub const OPERATIONS: Size = Size { usual: 20, unit: "operations" };
/// Really paid, so that the chain bears them out.
pub const SALES: Size = Size { usual: 30, unit: "sales" };
/// Copies, in a wallet's journal or a provider's store.
pub const JOBS: Size = Size { usual: 10_000, unit: "jobs" };
pub const PROVIDERS: Size = Size { usual: 100, unit: "providers" };
pub const CALLS: Size = Size { usual: 1000, unit: "calls" };
/// A network's providers that are due a payout.
pub const PAYEES: Size = Size { usual: 10, unit: "payees" };
pub const REFUNDS: Size = Size { usual: 1, unit: "refund" };
pub const CHANNELS: Size = Size { usual: 20, unit: "channels" };
/// These take long to fill.
pub const STORES: [Size; 5] = [SALES, JOBS, PROVIDERS, CALLS, PAYEES];

const COLOURS: [&str; 4] = ["red", "green", "blue", "grey"];

pub struct Inputs(pub Rng);

impl Inputs {
    pub fn word(&mut self) -> String {
        let length = self.0.usize(6..12);
        repeat_with(|| self.0.lowercase()).take(length).collect()
    }

    pub fn sentence(&mut self) -> String {
        repeat_with(|| self.word()).take(10).collect::<Vec<_>>().join(" ")
    }

    pub fn records(&mut self, count: usize) -> Value {
        let record = |id| {
            json!({
                "id": id,
                "name": format!("{} \"{}\" é", self.word(), self.word()),
                "colour": self.0.choice(COLOURS),
                "weight": f64::from(self.0.u16(..)) + 0.25,
                "tags": [self.word(), self.word()],
            })
        };
        json!({ "records": (0..count).map(record).collect::<Vec<_>>() })
    }

    /// It accepts [`Self::records`], and has `fields` optional fields besides.
    pub fn schema(&mut self, fields: usize) -> Value {
        let record = json!({
            "type": "object",
            "properties": {
                "id": { "type": "integer", "minimum": 0 },
                "name": { "type": "string", "maxLength": 100 },
                "colour": { "enum": COLOURS },
                "weight": { "type": "number" },
                "tags": { "type": "array", "items": { "type": "string", "pattern": "^[a-z]+$" } },
            },
            "required": ["id", "name"],
            "additionalProperties": false,
        });
        let mut properties: Map<_, _> = (0..fields).map(|n| (self.word(), self.field(n))).collect();
        let records = json!({ "type": "array", "items": record, "uniqueItems": true });
        properties.insert("records".to_owned(), records);
        json!({ "type": "object", "properties": properties, "additionalProperties": false })
    }

    fn field(&mut self, number: usize) -> Value {
        match number % 5 {
            0 => json!({ "type": "string", "pattern": format!("^{}-[0-9]{{1,8}}$", self.word()) }),
            1 => json!({ "enum": [self.word(), self.word(), self.word()] }),
            2 => json!({ "type": "integer", "maximum": self.0.u16(..) }),
            _ => json!({ "type": "string", "description": self.sentence() }),
        }
    }

    /// Its operations are `op-0`, `op-1` and so on, each with a schema of its own.
    pub fn openapi(&mut self, operations: usize) -> Value {
        let (mut paths, mut schemas) = (Map::new(), Map::new());
        for number in 0..operations {
            let name = self.word();
            let schema = json!({ "$ref": format!("#/components/schemas/{name}") });
            let content = json!({ "application/json": { "schema": schema } });
            let operation = json!({
                "operationId": format!("op-{number}"),
                "summary": self.sentence(),
                "requestBody": { "required": true, "content": content },
                "responses": { "200": { "description": "Done", "content": content } },
            });
            paths.insert(format!("/{name}"), json!({ "post": operation }));
            schemas.insert(name, self.schema(FIELDS.usual));
        }
        json!({
            "openapi": "3.1.0",
            "info": { "title": self.word(), "version": "1" },
            "paths": paths,
            "components": { "schemas": schemas },
        })
    }

    /// The first published test vector, with `findings` findings.
    pub fn verification_receipt(&mut self, findings: usize) -> serde_json::Result<Value> {
        // A link to the test vectors, so that the package holds them too.
        let vectors = include_str!("verification-receipts.json");
        let mut receipt = serde_json::from_str::<Value>(vectors)?["cases"][0]["document"].take();
        let finding = || json!({ "rule": "§5.4", "severity": "fail", "message": self.sentence() });
        receipt["results"][6]["findings"] = repeat_with(finding).take(findings).collect();
        Ok(receipt)
    }
}
