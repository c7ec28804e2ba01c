//! Thrift calls in the metastore's default form: the binary protocol, unframed, without SASL.

use std::fmt;
use std::io::{self, BufReader, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::str::FromStr;
use std::time::Duration;

use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TInputProtocol, TMessageIdentifier, TMessageType,
    TOutputProtocol, TType,
};

use super::value::Value;

const DEFAULT_PORT: u16 = 9083;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// A metastore's host and port.
#[derive(Clone, Debug, PartialEq)]
pub struct Address(String);

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected thrift://HOST:PORT";
        let text = text.trim().to_lowercase();
        let text = text.strip_prefix("thrift://").unwrap_or(&text).trim_end_matches('/');
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, port.parse().map_err(|_| EXPECTED)?),
            None => (text, DEFAULT_PORT),
        };
        let is_host =
            !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_[]:".contains(c));
        is_host.then(|| Self(format!("{host}:{port}"))).ok_or(EXPECTED)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "thrift://{}", self.0)
    }
}

/// Its methods block.
pub(super) struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn open(address: &Address) -> io::Result<Self> {
        let mut failure = io::Error::other("the name has no address");
        for socket in address.0.to_socket_addrs()? {
            match TcpStream::connect_timeout(&socket, CONNECT_TIMEOUT) {
                Ok(stream) => return stream.set_nodelay(true).map(|()| Self(BufReader::new(stream))),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// The reply's struct: the result in field 0, or an exception in another. The server's own errors,
    /// such as an unknown method, come in field -1.
    pub fn call(&mut self, method: &str, arguments: &Value, timeout: Duration) -> thrift::Result<Value> {
        let mut request = Vec::new();
        let mut output = TBinaryOutputProtocol::new(&mut request, true);
        output.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 0))?;
        arguments.write(&mut output)?;
        let stream = self.0.get_mut();
        stream.set_write_timeout(Some(timeout))?;
        stream.set_read_timeout(Some(timeout))?;
        stream.write_all(&request)?;

        let mut input = TBinaryInputProtocol::new(&mut self.0, true);
        let kind = input.read_message_begin()?.message_type;
        let reply = Value::read(&mut input, TType::Struct, 0)?;
        Ok(if kind == TMessageType::Exception { Value::of([(-1, reply)]) } else { reply })
    }
}

/// The library's own text names only the kind of error.
pub(super) fn explain(error: thrift::Error) -> String {
    let hint = "Kerberos, TLS and the framed and HTTP transports are not supported";
    match error {
        thrift::Error::Transport(error) if error.kind == thrift::TransportErrorKind::EndOfFile => {
            format!("it closed the connection ({hint})")
        }
        thrift::Error::Transport(error) => format!("no reply: {}", error.message),
        thrift::Error::Protocol(error) => {
            format!("the reply is not a metastore's: {} ({hint})", error.message)
        }
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_type_them() {
        let read = |text: &str| text.parse::<Address>().map(|address| address.to_string());
        for text in ["thrift://hms:9083", " THRIFT://HMS:9083/", "hms:9083", "hms"] {
            assert_eq!(read(text).unwrap(), "thrift://hms:9083");
        }
        assert_eq!(read("thrift://[::1]").unwrap(), "thrift://[::1]:9083");
        for text in ["", "http://hms:9083", "hms:port", "thrift://user:secret@hms:9083"] {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
