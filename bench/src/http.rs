//! Just enough HTTP/1.1 for the load generator and the stubs, which share their cores with what is
//! measured: one message at a time, parsed in place.

use std::{net::SocketAddr, ops::Range};

use anyhow::{Context, Result, ensure};
use httparse::{EMPTY_HEADER, Header, Status};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

/// Several times the largest message in a benchmark.
const MAX_MESSAGE_BYTES: usize = 32 * 1024;
const MAX_HEADERS: usize = 24;
/// The bodies here are JSON, which holds no raw line break, so this can only be the end.
const LAST_CHUNK: &[u8] = b"0\r\n\r\n";

pub struct Connection {
    socket: TcpStream,
    buffer: Vec<u8>,
}

pub struct Request<'a> {
    pub path: &'a [u8],
    pub body: &'a [u8],
}

pub struct Response<'a> {
    pub status: u16,
    /// The value of the header that was asked for.
    pub header: Option<&'a [u8]>,
    /// As sent: a chunked body keeps its framing.
    pub body: &'a [u8],
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Result<Self> {
        Self::new(TcpStream::connect(address).await?)
    }

    pub fn new(socket: TcpStream) -> Result<Self> {
        socket.set_nodelay(true)?;
        Ok(Self { socket, buffer: Vec::with_capacity(MAX_MESSAGE_BYTES) })
    }

    pub async fn send(&mut self, message: &[u8]) -> Result<()> {
        self.buffer.clear();
        Ok(self.socket.write_all(message).await?)
    }

    /// Sends `request`, and reads the response with its header `name`.
    pub async fn call(&mut self, request: &[u8], name: &str) -> Result<Response<'_>> {
        self.send(request).await?;
        loop {
            ensure!(self.read_more().await?, "the server closed the connection");
            let mut headers = [EMPTY_HEADER; MAX_HEADERS];
            let mut head = httparse::Response::new(&mut headers);
            if let Status::Complete(body) = head.parse(&self.buffer)?
                && is_whole(head.headers, &self.buffer[body..])?
            {
                let status = head.code.context("the response has no status")?;
                let header = find(head.headers, name).map(|value| self.place_of(value));
                let header = header.map(|place| &self.buffer[place]);
                return Ok(Response { status, header, body: &self.buffer[body..] });
            }
        }
    }

    /// The next request, or `None` once the client has left.
    pub async fn receive(&mut self) -> Result<Option<Request<'_>>> {
        while self.read_more().await? {
            let mut headers = [EMPTY_HEADER; MAX_HEADERS];
            let mut head = httparse::Request::new(&mut headers);
            if let Status::Complete(body) = head.parse(&self.buffer)?
                && is_whole(head.headers, &self.buffer[body..])?
            {
                let path = self.place_of(head.path.context("the request has no path")?.as_bytes());
                return Ok(Some(Request { path: &self.buffer[path], body: &self.buffer[body..] }));
            }
        }
        Ok(None)
    }

    async fn read_more(&mut self) -> Result<bool> {
        ensure!(self.buffer.len() < MAX_MESSAGE_BYTES, "a message is over {MAX_MESSAGE_BYTES} B");
        Ok(self.socket.read_buf(&mut self.buffer).await? > 0)
    }

    /// A borrow that is returned from a loop would last for every turn of it; a range does not.
    fn place_of(&self, part: &[u8]) -> Range<usize> {
        let start = part.as_ptr().addr() - self.buffer.as_ptr().addr();
        start..start + part.len()
    }
}

fn find<'a>(headers: &[Header<'a>], name: &str) -> Option<&'a [u8]> {
    headers.iter().find(|header| header.name.eq_ignore_ascii_case(name)).map(|header| header.value)
}

fn is_whole(headers: &[Header<'_>], body: &[u8]) -> Result<bool> {
    Ok(match find(headers, "content-length") {
        Some(length) => body.len() >= str::from_utf8(length)?.parse()?,
        None => find(headers, "transfer-encoding").is_none() || body.ends_with(LAST_CHUNK),
    })
}
