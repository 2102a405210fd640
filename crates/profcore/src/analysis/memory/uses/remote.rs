//! Sends each use of an instance to the node whose log holds that instance.
//!
//! A task or a copy can use an instance that another node's log describes, and without that use the
//! instance would look idle. Each node sums up its uses of other nodes' instances in the first
//! pass, and each merges what it was sent in the second.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::{Lifespan, Write, each_write, local_uses, merged};
use crate::legate::arrays::{self, Owner};
use crate::link::{LinkedNode, NodeContext, Operation, Shuffled};
use crate::model::{Error, ItemId, Nanos, NodeId, OpId};

/// What other nodes' logs say of one instance.
#[derive(Default, Serialize, Deserialize)]
pub struct Remote {
    pub lifespan: Option<Lifespan>,
    /// Only a node whose arrays are unknown sends these.
    pub writes: Vec<Write>,
    /// A node that has the instance in one of its arrays, and each change of its owner there.
    pub owners: Option<(NodeId, Vec<(Nanos, Owner)>)>,
}

impl Remote {
    fn operations(&self) -> impl Iterator<Item = OpId> + '_ {
        let all =
            |uses: Lifespan| [Some(uses.first), Some(uses.last), uses.last_write, uses.last_read];
        let users = self.lifespan.into_iter().flat_map(all).filter_map(|used| used?.1);
        let owners = self.owners.iter().flat_map(|(_, owners)| owners);
        let writers = owners.filter_map(|(_, owner)| owner.writer());
        users.chain(self.writes.iter().filter_map(|&(_, op)| op)).chain(writers)
    }
}

/// The message from one node to another about its instances, with the operations that it names.
#[derive(Default, Serialize, Deserialize)]
pub struct RemoteUses {
    instances: BTreeMap<ItemId, Remote>,
    operations: Vec<Operation>,
}

impl RemoteUses {
    /// The messages of `node`, by the positions of the nodes that they are for.
    pub fn of(node: &LinkedNode) -> BTreeMap<usize, Self> {
        let is_remote = |at| !node.instances.is_own(at);
        let mut found = FxHashMap::<_, Remote>::default();
        for at in node.instances.all.indexes().filter(|&at| is_remote(at)) {
            let Some(lifespan) = local_uses(node).lifespans[at] else { continue };
            // Only a task's use makes another node's instance part of an array.
            let owners = lifespan.by_task.then(|| arrays::of(node)?.owners(at)).flatten();
            let owners = owners.map(|owners| (node.local.id, owners.to_vec()));
            found.insert(at, Remote { lifespan: Some(lifespan), writes: Vec::new(), owners });
        }
        if !found.is_empty() {
            each_write(node, is_remote, |at, write| {
                found.entry(at).or_default().writes.push(write)
            });
        }
        let mut messages = BTreeMap::<_, Self>::new();
        for (at, remote) in found {
            let id = node.instances.all[at].id;
            let message = messages.entry(node.node_of(id).unwrap_or_default()).or_default();
            message.instances.insert(id, remote);
        }
        for (&to, Self { instances, operations }) in &mut messages {
            // The receiver knows all of its own operations.
            let ids = instances.values().flat_map(Remote::operations);
            let ids: FxHashSet<_> = ids.filter(|&id| node.owner_of_operation(id) != to).collect();
            operations.extend(ids.into_iter().filter_map(|id| node.operations.get(Some(id))));
        }
        messages
    }
}

/// Merges the messages to a node, and adds the operations that they name to its own.
pub(super) fn receive(
    context: &NodeContext,
    sent: Shuffled<RemoteUses>,
) -> Result<FxHashMap<ItemId, Remote>, Error> {
    let (mut all, mut operations) = (FxHashMap::<ItemId, Remote>::default(), Vec::new());
    for message in context.receive(sent) {
        let message = message?;
        operations.extend(message.operations);
        for (id, remote) in message.instances {
            let known = all.entry(id).or_default();
            known.lifespan = merged(known.lifespan, remote.lifespan);
            known.writes.extend(remote.writes);
            known.owners = remote.owners.or(known.owners.take());
        }
    }
    context.linked()?.operations.add_remote(operations);
    Ok(all)
}
