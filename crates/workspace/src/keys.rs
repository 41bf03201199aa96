//! An identity's keys, and what they seal in the directory's rows.

use covey_directory::{
    Cell, Certificate, Departure, Device, DeviceId, Hash, Key, Lease, Purpose, Sealed, Signature, Signer,
    Worker, pack, unpack,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::seal::{Secret, seal_to};
use crate::snapshot::ContentKeys;
use crate::{Address, Error, Name, Phrase};

/// The longest title or card fits in this, so that the length of a name does not show.
const PADDING: usize = 320;

/// What every device of an identity has. The recovery key is not among it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct IdentityKeys {
    root: Secret,
    master: Secret,
}

/// What a cell says of itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Title {
    pub(crate) name: Name,
    /// Keeps a relay from passing off a snapshot of one cell of a shelf as another's.
    pub(crate) head: Hash,
    pub(crate) files: u64,
    pub(crate) bytes: u64,
    /// Who held the cell that this one replaced in a rotation, which cannot hand a lease to another device.
    pub(crate) keeper: Option<DeviceId>,
    /// The run for which the cell was made. Its worker cannot seal a title, so the head may be the one after `head`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) run: Option<String>,
}

impl Title {
    /// The device that acquired the lease last and has not given it up, even if it has run out.
    pub(crate) fn owner(&self, lease: Lease) -> Option<DeviceId> {
        match lease {
            Lease { expires: 0, fence: 1, .. } => self.keeper,
            Lease { expires: 0, .. } => None,
            Lease { device, .. } => Some(device),
        }
    }
}

/// What a device says of itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Card {
    pub(crate) name: Name,
    /// The X25519 key to seal its next grant to.
    pub(crate) exchange: Key,
    /// By the device, since any other may rewrite its row.
    signature: Signature,
}

impl Card {
    pub(crate) fn new(name: Name, exchange: Key, device: &Signer) -> Self {
        Self { signature: device.sign(Self::text(&name, exchange).as_bytes()), name, exchange }
    }

    fn text(name: &Name, exchange: Key) -> String {
        format!("covey card 1\n{exchange}\n{name}")
    }
}

impl IdentityKeys {
    pub(crate) fn of(phrase: &Phrase) -> Self {
        Self { root: phrase.root(), master: phrase.master() }
    }

    pub(crate) fn root(&self) -> Signer {
        Signer::from_seed(&self.root.0)
    }

    pub(crate) fn certify(&self, purpose: Purpose, key: Key) -> Certificate {
        Certificate::issue(&self.root(), purpose, key)
    }

    /// The id of the cell that has this name. It tells a relay nothing.
    pub(crate) fn cell(&self, name: &Name) -> String {
        hex::encode(&self.master.derive("covey identity 1 cell ids").hash(name.as_str().as_bytes())[..16])
    }

    pub(crate) fn seal_title(&self, title: &Title) -> Result<Sealed, Error> {
        self.seal_title_for(&self.cell(&title.name), title)
    }

    pub(crate) fn seal_title_for(&self, cell: &str, title: &Title) -> Result<Sealed, Error> {
        self.seal(&format!("covey title 1\n{cell}"), title)
    }

    pub(crate) fn title(&self, cell: &Cell) -> Option<Title> {
        self.open(&format!("covey title 1\n{}", cell.id), &cell.title.0)
            .filter(|it: &Title| (it.head == cell.head || it.run.is_some()) && self.cell(&it.name) == cell.id)
    }

    pub(crate) fn seal_content_keys(&self, shelf: &str, keys: &ContentKeys) -> Result<Sealed, Error> {
        self.seal(&format!("covey content keys 1\n{shelf}"), keys)
    }

    pub(crate) fn content_keys(&self, cell: &Cell) -> Option<ContentKeys> {
        self.open(&format!("covey content keys 1\n{}", cell.shelf), &cell.keys.0)
    }

    pub(crate) fn seal_card(&self, device: DeviceId, card: &Card) -> Result<Sealed, Error> {
        self.seal(&format!("covey card 1\n{device}"), card)
    }

    /// None until the device has introduced itself.
    pub(crate) fn card(&self, device: &Device) -> Option<Card> {
        let key = device.key.filter(|key| key.device() == device.id)?;
        let card: Card = self.open(&format!("covey card 1\n{}", device.id), &device.name.0)?;
        key.verifies(Card::text(&card.name, card.exchange).as_bytes(), &card.signature).then_some(card)
    }

    pub(crate) fn seal_worker_name(&self, worker: DeviceId, name: &Name) -> Result<Sealed, Error> {
        self.seal(&format!("covey worker 1\n{worker}"), name)
    }

    /// Its id, if the name does not open.
    pub(crate) fn worker_name(&self, Worker { id, name, .. }: &Worker) -> String {
        self.open(&format!("covey worker 1\n{id}"), &name.0).unwrap_or_else(|| id.to_string())
    }

    pub(crate) fn seal_address(&self, cluster: &str, address: &Address) -> Result<Sealed, Error> {
        self.seal(&format!("covey address 1\n{cluster}"), address)
    }

    pub(crate) fn address(&self, departure: &Departure) -> Option<Address> {
        self.open(&format!("covey address 1\n{}", departure.to), &departure.address.0)
    }

    /// These keys, for a device that is being paired.
    pub(crate) fn grant(&self, exchange: Key) -> Result<Sealed, Error> {
        Ok(Sealed(seal_to(&exchange.0, &pack(self))?))
    }

    pub(crate) fn granted(own: &Secret, grant: &Sealed) -> Option<Self> {
        unpack(&own.receive(&grant.0)?).ok()
    }

    /// The keys that replace these. Anyone can seal to a device, so the old keys vouch for the new.
    pub(crate) fn bequeath(&self, next: &Self, exchange: Key) -> Result<Sealed, Error> {
        Ok(Sealed(seal_to(&exchange.0, &self.seal("covey successor 1", next)?.0)?))
    }

    pub(crate) fn inherit(&self, own: &Secret, grant: &Sealed) -> Option<Self> {
        self.open("covey successor 1", &own.receive(&grant.0)?)
    }

    fn seal(&self, context: &str, value: &impl Serialize) -> Result<Sealed, Error> {
        let mut plain = pack(value);
        plain.resize(plain.len().next_multiple_of(PADDING), 0);
        Ok(Sealed(self.sealing().seal(context.as_bytes(), &plain)?))
    }

    fn open<T: DeserializeOwned>(&self, context: &str, sealed: &[u8]) -> Option<T> {
        unpack(&self.sealing().open(context.as_bytes(), sealed)?).ok()
    }

    fn sealing(&self) -> Secret {
        self.master.derive("covey identity 1 row sealing")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_length_of_a_name_does_not_show() {
        let (keys, signer) = (IdentityKeys::of(&Phrase::generate()), Signer::from_seed(&[1; 32]));
        let lengths = |name: String| {
            let name: Name = name.parse().unwrap();
            let (head, keeper) = (Hash([1; 32]), Some(signer.key().device()));
            let title = Title {
                name: name.clone(),
                head,
                files: u64::MAX,
                bytes: u64::MAX,
                keeper,
                run: Some(covey_directory::RunRef::new_id(0, 0)),
            };
            let card = keys.seal_card(signer.key().device(), &Card::new(name, signer.key(), &signer));
            (keys.seal_title(&title).unwrap().0.len(), card.unwrap().0.len())
        };
        assert_eq!(lengths("a".to_owned()), lengths("a".repeat(128)));
    }

    #[test]
    fn only_a_holder_of_the_old_keys_can_name_their_successor() {
        let [old, next, stranger] = [(); 3].map(|()| IdentityKeys::of(&Phrase::generate()));
        let own = Secret::random();
        let from = |giver: &IdentityKeys| giver.bequeath(&next, Key(own.exchange_key())).unwrap();
        assert_eq!(old.inherit(&own, &from(&old)).unwrap().root().key(), next.root().key());
        assert!(old.inherit(&own, &from(&stranger)).is_none());
        assert!(old.inherit(&Secret::random(), &from(&old)).is_none());
    }
}
