//! The pages of a column chunk, as compaction reads them, give the rows that were asked for or are refused.

use streamx_lake::parquet::decode_chunk;
use streamx_lake::schema::{Column, ColumnType, Origin};

pub fn check(input: &[u8]) {
    use ColumnType::{Bigint, Boolean, Date, Decimal, String, Timestamp};
    let [first, count, pages @ ..] = input else { return };
    let rows = usize::from(*first)..usize::from(*first) + usize::from(*count);
    for kind in [Boolean, Bigint, Date, String, Timestamp, Decimal { precision: 9, scale: 0 }] {
        let column = Column { name: "x".into(), kind, origin: Origin::Given("x".into()) };
        if let Ok(present) = decode_chunk(pages, &column, rows.clone()) {
            assert_eq!(present.len(), rows.len());
        }
    }
}
