//! Who this node is and whom it trusts.

use std::collections::HashMap;
use std::sync::Arc;

use covey_model::{ClusterId, NodeId};
use parking_lot::RwLock;

use crate::{NodeKey, NodeUrl, PublicKey, Security};

/// What it takes to call a node and to check what it sends.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Peer {
    /// The node.
    pub id: NodeId,
    /// Its key.
    pub key: PublicKey,
    /// Where it listens, if others can reach it.
    pub url: Option<NodeUrl>,
}

/// Everything that signing and checking depend on, at one moment.
#[derive(Debug, Clone)]
pub struct Trust {
    /// This node.
    pub node: NodeId,
    /// This node's key.
    pub key: NodeKey,
    /// The cluster it is in.
    pub cluster: Option<ClusterId>,
    /// The cluster's members, this node among them.
    pub members: HashMap<NodeId, Peer>,
    /// Former members. They are told that they were removed, and nothing else.
    pub removed: Vec<(NodeId, PublicKey)>,
    /// Accept any certificate from a proxy, and a proxy that has no TLS.
    pub insecure: bool,
    /// Call only nodes on this machine.
    pub loopback_only: bool,
}

impl Trust {
    /// A node that is in no cluster.
    pub fn alone(node: NodeId, key: NodeKey) -> Self {
        Self {
            node,
            key,
            cluster: None,
            members: HashMap::new(),
            removed: Vec::new(),
            insecure: false,
            loopback_only: false,
        }
    }

    /// The terms on which this node connects to the one with `key`.
    pub(crate) fn security(&self, key: Option<PublicKey>) -> Security {
        Security::Node { key, insecure: self.insecure, loopback_only: self.loopback_only }
    }
}

/// The current [`Trust`], shared by the transport, the server and the TLS listener.
#[derive(Debug, Clone)]
pub struct Keyring(Arc<RwLock<Arc<Trust>>>);

impl Keyring {
    /// A keyring that starts with `trust`.
    pub fn new(trust: Trust) -> Self {
        Self(Arc::new(RwLock::new(Arc::new(trust))))
    }

    /// What holds now.
    pub fn current(&self) -> Arc<Trust> {
        self.0.read().clone()
    }

    /// Takes effect with the next request, on open connections too.
    pub fn replace(&self, trust: Trust) {
        *self.0.write() = Arc::new(trust);
    }
}
