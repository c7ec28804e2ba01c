//! Old streams, which are never forgotten: a cloned disk can resend one months later.
//!
//! Each of 256 shards is a tree over the bits of the streams' ids, so that looking one up, or adding one, costs
//! little more among millions than among thousands.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::ingest::{Stream, StreamKey};
use crate::state::{Action, Turnover};
use crate::store::REQUESTS_AT_ONCE;
use crate::{Lake, Result, layout};

const LEAF_STREAMS: usize = 256;
const BRANCH_BITS: u32 = 6;
/// The shard takes eight of an id's bits, and each level takes more. One id can recur in many topics.
const DEEPEST: u32 = (128 - 8) / BRANCH_BITS;

type Streams = BTreeMap<StreamKey, Stream>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Node {
    Leaf(Streams),
    /// The names of the nodes below.
    Branch(BTreeMap<u8, String>),
}

fn branch_of(key: &StreamKey, depth: u32) -> u8 {
    (key.stream.0 >> (8 + depth * BRANCH_BITS)) as u8 % (1 << BRANCH_BITS)
}

impl Lake {
    async fn node(&self, object: &str) -> Result<Arc<Node>> {
        self.index_object(object, |document| match document.version {
            1 => document.content().map(Node::Leaf),
            _ => document.content(),
        })
        .await
    }

    /// All that is known of a stream, wherever it is kept.
    pub async fn stream(&self, key: &StreamKey) -> Result<Option<Stream>> {
        self.following_index(|| self.look_up_stream(key)).await
    }

    async fn look_up_stream(&self, key: &StreamKey) -> Result<Option<Stream>> {
        let (in_memory, mut next) = self
            .read(|state| (state.streams.get(key).cloned(), state.stream_index.get(&key.shard()).cloned()));
        if in_memory.is_some() {
            return Ok(in_memory);
        }
        let mut depth = 0;
        while let Some(object) = next {
            match &*self.node(&object).await? {
                Node::Leaf(streams) => return Ok(streams.get(key).cloned()),
                Node::Branch(below) => next = below.get(&branch_of(key, depth)).cloned(),
            }
            depth += 1;
        }
        Ok(None)
    }

    /// The archived streams that `actions` name.
    pub(crate) async fn archived_streams_in(&self, actions: &[Action]) -> Result<Streams> {
        let mut archived = Streams::new();
        for action in actions {
            if let Action::RecordStream { key, .. } = action
                && !self.read(|state| state.streams.contains_key(key))
                && let Some(stream) = self.look_up_stream(key).await?
            {
                archived.insert(key.clone(), stream);
            }
        }
        Ok(archived)
    }

    /// Every stream of one of the 256 shards.
    pub(crate) async fn streams(&self, shard: u8) -> Result<Streams> {
        self.following_index(async || {
            let (root, recent) = self.read(|state| {
                let own = state.streams.iter().filter(|(key, _)| key.shard() == shard);
                let recent = Vec::from_iter(own.map(|(key, stream)| (key.clone(), stream.clone())));
                (state.stream_index.get(&shard).cloned(), recent)
            });
            let mut streams = self.streams_below(Vec::from_iter(root)).await?;
            streams.extend(recent);
            Ok(streams)
        })
        .await
    }

    async fn streams_below(&self, mut level: Vec<String>) -> Result<Streams> {
        let mut streams = Streams::new();
        while !level.is_empty() {
            let reads = stream::iter(std::mem::take(&mut level))
                .map(|object| async move { self.node(&object).await });
            for node in reads.buffered(REQUESTS_AT_ONCE).try_collect::<Vec<_>>().await? {
                match Arc::unwrap_or_clone(node) {
                    Node::Leaf(more) => streams.extend(more),
                    Node::Branch(below) => level.extend(below.into_values()),
                }
            }
        }
        Ok(streams)
    }

    /// Writes a shard's tree with `streams` added, and returns what puts it in place of the one at `root`.
    pub(crate) async fn write_shard(
        &self,
        shard: u8,
        root: Option<String>,
        streams: Streams,
    ) -> Result<Action> {
        let mut objects = Turnover::default();
        let new_root = self.write_node(root.clone(), 0, streams.clone(), &mut objects).await?;
        Ok(Action::ArchiveStreams { shard, replaces: root, root: new_root, streams, objects })
    }

    fn write_node<'a>(
        &'a self,
        old: Option<String>,
        depth: u32,
        added: Streams,
        objects: &'a mut Turnover,
    ) -> BoxFuture<'a, Result<String>> {
        async move {
            let old_node = match &old {
                Some(object) => Arc::unwrap_or_clone(self.node(object).await?),
                None => Node::Leaf(Streams::new()),
            };
            objects.retired.extend(old.as_deref().map(layout::index_key));
            let node = match old_node {
                Node::Branch(below) => self.write_branches(below, depth, added, objects).await?,
                Node::Leaf(mut streams) => {
                    streams.extend(added);
                    if streams.len() <= LEAF_STREAMS || depth == DEEPEST {
                        Node::Leaf(streams)
                    } else {
                        self.write_branches(BTreeMap::new(), depth, streams, objects).await?
                    }
                }
            };
            self.write_index(&node, objects).await
        }
        .boxed()
    }

    async fn write_branches(
        &self,
        mut below: BTreeMap<u8, String>,
        depth: u32,
        added: Streams,
        objects: &mut Turnover,
    ) -> Result<Node> {
        let mut parts = BTreeMap::<u8, Streams>::new();
        for (key, stream) in added {
            parts.entry(branch_of(&key, depth)).or_default().insert(key, stream);
        }
        for (branch, streams) in parts {
            let object = self.write_node(below.remove(&branch), depth + 1, streams, objects).await?;
            below.insert(branch, object);
        }
        Ok(Node::Branch(below))
    }
}
