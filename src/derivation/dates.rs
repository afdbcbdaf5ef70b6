//! The columns that derive from dates: local time, day of month, and differences.

use jiff::Timestamp;

use super::TrainingRows;
use crate::data::derived::{DerivedColumn, LocalTime, compute_day_of_month};
use crate::data::table::{Kind, SECONDS_PER_DAY, Zone, parse_time_zone};

/// A cycle that has not repeated cannot be told from a trend.
const MIN_DAY_OF_MONTH_SPAN: f64 = 61.0 * SECONDS_PER_DAY;
/// Each date is subtracted from this many later ones, by their medians, which keeps the count linear.
const MAX_DIFFERENCES_PER_DATE: usize = 7;
/// A zone's transitions are tabulated from 1900 to 2100, in seconds since 1970.
const TRANSITION_RANGE: std::ops::Range<i64> = -2_208_988_800..4_102_444_800;

pub(super) fn plan_date_columns(rows: &TrainingRows) -> (Vec<LocalTime>, Vec<DerivedColumn>) {
    let (mut local_times, mut columns, mut medians) = (Vec::new(), Vec::new(), Vec::new());
    let fields = rows.coded.schema.fields().iter().enumerate();
    for (index, field) in fields.filter(|(_, field)| field.kind == Kind::Dates) {
        local_times
            .extend(field.format.zone.as_ref().and_then(|zone| tabulate_offsets(index, zone)));
        let mut values: Vec<f64> =
            rows.get_values(index).filter(|value| value.is_finite()).collect();
        values.sort_unstable_by(f64::total_cmp);
        let (Some(&first), Some(&last)) = (values.first(), values.last()) else { continue };
        let first_day = compute_day_of_month(first);
        if last - first >= MIN_DAY_OF_MONTH_SPAN
            && values.iter().any(|&value| compute_day_of_month(value) != first_day)
        {
            columns.push(DerivedColumn::DayOfMonth { field: index });
        }
        medians.push((values[values.len() / 2], index));
    }
    medians.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (position, &(_, earlier)) in medians.iter().enumerate() {
        for &(_, later) in medians[position + 1..].iter().take(MAX_DIFFERENCES_PER_DATE) {
            columns.push(DerivedColumn::Difference {
                field: earlier.max(later),
                other: earlier.min(later),
            });
        }
    }
    (local_times, columns)
}

/// None if local time is UTC. With the table, a model does not depend on a time zone database.
fn tabulate_offsets(field: usize, zone: &Zone) -> Option<LocalTime> {
    let time_zone = match zone {
        Zone::Naive => return None,
        Zone::PerValue => {
            return Some(LocalTime { field, transitions: Vec::new(), offsets: Vec::new() });
        }
        Zone::Named(name) => parse_time_zone(name)?,
    };
    let start = Timestamp::from_second(TRANSITION_RANGE.start).ok()?;
    let (mut transitions, mut offsets) =
        (Vec::new(), vec![f64::from(time_zone.to_offset(start).seconds())]);
    let following = time_zone.following(start);
    for transition in
        following.take_while(|t| TRANSITION_RANGE.contains(&t.timestamp().as_second()))
    {
        transitions.push(transition.timestamp().as_second() as f64);
        offsets.push(transition.offset().seconds().into());
    }
    (offsets != [0.0]).then_some(LocalTime { field, transitions, offsets })
}
