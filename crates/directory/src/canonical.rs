//! The encodings. What is signed is canonical JSON: sorted keys, no spaces, and 64-bit numbers as decimal
//! strings, which JavaScript does not round. What is stored or sent between members is MessagePack.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// `value` as a JSON tree whose objects are sorted.
pub(crate) fn tree(value: &impl Serialize) -> Value {
    let mut tree = serde_json::to_value(value).expect("every map of the directory has text keys");
    tree.sort_all_objects();
    tree
}

/// The one spelling of `value`.
pub(crate) fn json(value: &impl Serialize) -> Vec<u8> {
    text(&tree(value))
}

pub(crate) fn text(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("every map of the directory has text keys")
}

/// MessagePack with named fields, so that a later format can add some.
pub fn pack(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).expect("writing to memory cannot fail")
}

/// Reads what [`pack`] wrote.
pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, rmp_serde::decode::Error> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
    reader.set_max_depth(32);
    T::deserialize(&mut reader)
}

/// For `#[serde(with)]` on a `u64`.
pub(crate) mod decimal {
    use serde::de::Error as _;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(crate) fn serialize<S: Serializer>(number: &u64, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { to.collect_str(number) } else { to.serialize_u64(*number) }
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
        if from.is_human_readable() {
            String::deserialize(from)?.parse().map_err(D::Error::custom)
        } else {
            u64::deserialize(from)
        }
    }
}

/// The same on an `Option<u64>`.
pub(crate) mod optional_decimal {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    struct Decimal(#[serde(with = "super::decimal")] u64);

    pub(crate) fn serialize<S: Serializer>(number: &Option<u64>, to: S) -> Result<S::Ok, S::Error> {
        number.map(Decimal).serialize(to)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
        Ok(Option::<Decimal>::deserialize(from)?.map(|number| number.0))
    }
}
