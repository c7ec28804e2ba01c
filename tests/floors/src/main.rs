//! The least that the product's libraries cost for its job. `tests/bench` runs these beside it.

use std::time::Duration;

use anyhow::{Result, bail};
use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["http", address] => http(address),
        ["consume", brokers, topic, records] => consume(brokers, topic, records.parse()?),
        _ => bail!("usage: floors http ADDRESS | consume BROKERS TOPIC RECORDS"),
    }
}

/// Reads each body and answers, on one thread as the agent does.
#[tokio::main(flavor = "current_thread")]
async fn http(address: &str) -> Result<()> {
    let routes =
        Router::new().route("/event/{type}", post(async |_: Bytes| "{}")).route("/healthz", get("ok"));
    let listener =
        tokio::net::TcpListener::bind(address).await?.tap_io(|socket| drop(socket.set_nodelay(true)));
    Ok(axum::serve(listener, routes.layer(DefaultBodyLimit::disable())).await?)
}

/// Reads records and does nothing with them.
fn consume(brokers: &str, topic: &str, records: usize) -> Result<()> {
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("group.id", "floor")
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("fetch.queue.backoff.ms", "5")
        .create()?;
    let mut partitions = TopicPartitionList::new();
    for partition in consumer.fetch_metadata(Some(topic), Duration::from_secs(30))?.topics()[0].partitions() {
        partitions.add_partition_offset(topic, partition.id(), Offset::Beginning)?;
    }
    consumer.assign(&partitions)?;
    let mut bytes = 0;
    for message in consumer.iter().take(records) {
        bytes += message?.payload().map_or(0, <[u8]>::len);
    }
    println!("{bytes}");
    Ok(())
}
