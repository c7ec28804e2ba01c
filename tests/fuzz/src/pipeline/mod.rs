//! The parsers between a sender and a table.

mod chunks;
mod columns;
mod conditions;
mod spool;

use metricsd::thrift::{Call, Stop};
use metricsd_schemas::id::EventId;
use metricsd_schemas::record::{Format, Record, RecordWriter};

pub fn check(input: &[u8]) {
    match input {
        [b's', rest @ ..] => spool::check(rest),
        [b'r', rest @ ..] => record(rest),
        [b't', rest @ ..] => thrift(rest),
        [b'q', rest @ ..] => query(rest),
        [b'j', rest @ ..] => columns::check(Format::Raw, rest),
        [b'm', rest @ ..] => columns::check(Format::Msgpack, rest),
        [b'c', rest @ ..] => chunks::check(rest),
        [b'w', rest @ ..] => conditions::check(rest),
        _ => {}
    }
}

/// Whatever decodes is written back as the same event.
fn record(value: &[u8]) {
    let Ok(record) = Record::decode(value) else { return };
    drop(record.compression.decompress(record.payload, 1 << 16));
    let id: EventId = record.id.parse().expect("decoding checked the id");
    let (mut envelope, mut again) = (Vec::new(), Vec::new());
    record.envelope().encode(&mut envelope);
    RecordWriter::new(id.stream).write(
        &mut again,
        &envelope,
        record.received_time,
        id.number,
        (record.compression, record.payload),
    );
    assert_eq!(format!("{:?}", Record::decode(&again).expect("it was just written")), format!("{record:?}"));
}

/// A call is the same whether its bytes come at once or one by one.
fn thrift(bytes: &[u8]) {
    let (mut whole, mut trickled) = (Call::default(), Call::default());
    let at_once = whole.parse(bytes).ok();
    let one_by_one = (0..=bytes.len())
        .map(|end| trickled.parse(&bytes[..end]))
        .find(|step| !matches!(step, Err(Stop::Needs(_))));
    assert_eq!(at_once, one_by_one.and_then(Result::ok));
    assert!(at_once.is_none() || whole == trickled);
}

fn query(target: &[u8]) {
    if let Ok(uri) = hyper::Uri::try_from([b"/event", target].concat())
        && let Ok((description, _)) = metricsd::http::target::parse(&uri, true)
    {
        assert!(!description.event_type.is_empty());
        assert!(description.dimensions.iter().all(|(_, value)| !value.is_empty()));
        description.event_time.as_deref().map(metricsd_schemas::time::parse);
    }
}
