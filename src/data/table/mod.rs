//! Raw tables: column parsers, type inference, and the schema that encodes rows.
//!
//! A [`Schema`] is inferred once, from the training [`Table`]. It turns that table and every later
//! one into a [`CodedTable`]: one matrix, with categories as codes and NaN for missing values, and
//! beside it the second representation of each column that has one.

mod coded;
mod format;
mod inference;
mod levels;
mod numbers;
mod one_hot;
mod raw;
mod schema;
mod text;
mod times;

pub use coded::CodedTable;
pub(crate) use coded::SecondaryData;
pub(crate) use format::Zone;
pub use levels::Levels;
pub(crate) use levels::UNSEEN;
pub(crate) use raw::DictionaryColumn;
#[cfg(feature = "python")]
pub(crate) use raw::Quantity;
pub use raw::{Cell, Column, Table};
pub(crate) use schema::{Coding, Secondary};
pub use schema::{ColumnType, Field, Kind, Reason, Schema};
pub(crate) use text::normalize_text;
#[cfg(feature = "python")]
pub(crate) use text::{MISSING_FILLERS, MISSING_MARKERS};
pub(crate) use times::{SECONDS_PER_DAY, parse_time_zone};
