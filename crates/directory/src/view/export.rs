//! The rows of an identity that has moved out, in parcels. They never change again, and so neither do the parcels.

use crate::evaluate::{Recent, Stop};
use crate::limits::{PARCEL_BYTES, PARCEL_ITEMS};
use crate::moving::Item;
use crate::records::Row;
use crate::store::{Rows, Store, decode};
use crate::wire::Export;
use crate::{Cell, Code, Device, Essentials, Fault, Identity, Run, Sealed, Worker, pack};

/// In the order of their names, so that `family.name` can say how far an export has come.
const MOVED: [&str; 4] = [Cell::FAMILY, Device::FAMILY, Run::FAMILY, Worker::FAMILY];

pub(super) fn parcel(rows: Rows<'_, impl Store>, identity: &Identity, after: &str) -> Result<Export, Stop> {
    identity.departure.as_ref().ok_or(Code::RotationStep)?;
    let (id, (after_family, after_name)) =
        (identity.root.identity(), after.split_once('.').unwrap_or_default());
    let (mut items, mut bytes, mut next) = (Vec::new(), 0, None);
    'full: for family in MOVED.into_iter().filter(|family| *family >= after_family) {
        let (prefix, from) =
            (format!("{family}/{id}/"), if family == after_family { after_name } else { "" });
        for (key, value) in rows.0.scan(&prefix, from, PARCEL_ITEMS + 1).map_err(Fault::from)? {
            let name = &key[prefix.len()..];
            let item = match family {
                Cell::FAMILY => Item::Cell(super::cell(rows, id, name)?),
                Device::FAMILY => Item::Device(
                    decode(&key, &value)?,
                    rows.get::<Recent>(id, name)?.unwrap_or_default().latest(),
                ),
                Run::FAMILY => Item::Run(decode(&key, &value)?),
                _ => Item::Worker(decode(&key, &value)?),
            };
            bytes += pack(&item).len();
            if items.len() == PARCEL_ITEMS || bytes > PARCEL_BYTES {
                break 'full;
            }
            items.push(item);
            next = Some(format!("{family}.{name}"));
        }
    }
    let &Identity { recovery, vault, version, .. } = identity;
    Ok(Export { parcel: Sealed(pack(&items)), next, essentials: Essentials { recovery, vault, version } })
}
