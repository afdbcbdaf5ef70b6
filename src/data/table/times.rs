//! Parsers of datetimes and durations, with results in seconds.

use jiff::civil::{Date, DateTime, Time, date};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

/// The locale formats of a date, in `strptime`'s notation.
#[rustfmt::skip]
pub(super) const DAY_FORMATS: [&str; 29] = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%Y-%m",
    "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m.%d.%Y", "%d-%m-%Y", "%m-%d-%Y",
    "%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d",
    "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y",
    "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y",
    "%m/%Y", "%b %Y", "%B %Y",
];
const CLOCK_FORMATS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
/// The zones of RFC 2822 and of central Europe, with their offsets in hours.
#[rustfmt::skip]
const ZONE_NAMES: [(&str, i32); 13] = [
    ("Z", 0), ("UTC", 0), ("GMT", 0), ("CET", 1), ("CEST", 2), ("EST", -5), ("EDT", -4),
    ("CST", -6), ("CDT", -5), ("MST", -7), ("MDT", -6), ("PST", -8), ("PDT", -7),
];
/// Longer text is not a time, which spares the parsers most free text.
const MAX_TIME_LEN: usize = 128;
/// Two-digit years from 40 to 68 are as likely to be birth years as future ones.
const AMBIGUOUS_YEARS: std::ops::RangeInclusive<i16> = 2040..=2068;
pub(crate) const SECONDS_PER_DAY: f64 = 86_400.0;

/// A parsed datetime.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct ParsedTime {
    /// Since 1970: in UTC if there is an offset, and otherwise on the wall clock.
    pub seconds: f64,
    /// From UTC, in seconds.
    pub offset: Option<i32>,
    pub has_ambiguous_century: bool,
}

impl ParsedTime {
    fn new(local: DateTime, offset: Option<i32>) -> Self {
        let elapsed = local.duration_since(date(1970, 1, 1).to_datetime(Time::midnight()));
        let seconds = elapsed.as_secs_f64() - f64::from(offset.unwrap_or(0));
        Self { seconds, offset, has_ambiguous_century: false }
    }
}

/// An IANA name, or an offset such as `+09:00`.
pub(crate) fn parse_time_zone(name: &str) -> Option<TimeZone> {
    DateTimeParser::new().parse_time_zone(name).ok()
}

/// The offset of `zone` from UTC at the instant `seconds`.
pub(super) fn get_utc_offset(zone: &TimeZone, seconds: f64) -> i32 {
    let second =
        (seconds.floor() as i64).clamp(Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
    zone.to_offset(Timestamp::from_second(second).unwrap_or_default()).seconds()
}

/// The formats that need no knowledge of the column: ISO 8601, C's `ctime` and Apache's logs.
pub(super) fn parse_datetime(text: &str) -> Option<ParsedTime> {
    (text.len() <= MAX_TIME_LEN).then_some(())?;
    parse_iso_datetime(text).or_else(|| {
        text.contains(':').then_some(())?;
        let text = strip_weekday(text);
        let (text, format, year) = match text.rsplit_once(' ') {
            Some((head, year)) if year.parse::<u16>().is_ok() && !year.starts_with('+') => {
                (head, "%Y %b %d %H:%M:%S%.f", year)
            }
            _ => (text, "%d/%b/%Y:%H:%M:%S", ""),
        };
        let (text, offset) = split_zone(text);
        let local = DateTime::strptime(format, format!("{year} {text}").trim_start()).ok()?;
        Some(ParsedTime::new(local, offset))
    })
}

pub(super) fn parse_iso_datetime(text: &str) -> Option<ParsedTime> {
    // Without its dashes or a time, a date is a number.
    let bytes = text.as_bytes();
    (bytes.get(4) == Some(&b'-') || bytes.get(8) == Some(&b'T')).then_some(())?;
    let (pieces, suffix_offset) = match Pieces::parse(text) {
        Ok(pieces) => (pieces, None),
        Err(_) => {
            let (text, offset) = split_zone(text);
            (Pieces::parse(text).ok()?, offset)
        }
    };
    let local = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
    let offset = match pieces.to_numeric_offset() {
        None if pieces.time_zone_annotation().is_some() => {
            let zone = pieces.to_time_zone().ok()??;
            let instant = zone.to_timestamp(local).ok()?.as_second();
            Some((ParsedTime::new(local, None).seconds.floor() as i64 - instant) as i32)
        }
        offset => offset.map(|offset| offset.seconds()).or(suffix_offset),
    };
    Some(ParsedTime::new(local, offset))
}

/// A date in `format`, with an optional weekday before it, and an optional time and zone after it.
pub(super) fn parse_local_datetime(text: &str, format: &str) -> Option<ParsedTime> {
    (text.len() <= MAX_TIME_LEN).then_some(())?;
    let text = strip_weekday(text);
    let (parts, parsed_len) = BrokenDownTime::parse_prefix(format, text).ok()?;
    let day = if format.contains("%d") { parts.day()? } else { 1 };
    let day = Date::new(parts.year()?, parts.month()?, day).ok()?;
    // 1.2.10 is a version and 10-12 a range, though `strptime` accepts both.
    let has_short_year = format.contains("%y");
    let is_too_short = parsed_len < "01.02.03".len() && has_short_year && !format.contains('/');
    (day.year() >= 1000 && !is_too_short).then_some(())?;
    let (time, offset) = match text.get(parsed_len..)? {
        "" => (Time::midnight(), None),
        suffix => {
            let (clock, offset) = split_zone(suffix.strip_prefix([' ', ',', 'T'])?.trim_start());
            (parse_clock(clock)?, offset)
        }
    };
    let has_ambiguous_century = has_short_year && AMBIGUOUS_YEARS.contains(&day.year());
    Some(ParsedTime { has_ambiguous_century, ..ParsedTime::new(day.to_datetime(time), offset) })
}

pub(super) fn is_local_datetime(text: &str) -> bool {
    DAY_FORMATS.iter().any(|format| parse_local_datetime(text, format).is_some())
}

/// A date such as 20201231.
pub(super) fn parse_compact_date(number: f64) -> Option<f64> {
    (number.fract() == 0.0 && (1e7..1e8).contains(&number)).then_some(())?;
    let day = Date::strptime("%Y%m%d", number.to_string()).ok()?;
    Some(ParsedTime::new(day.to_datetime(Time::midnight()), None).seconds)
}

fn strip_weekday(text: &str) -> &str {
    let Some((word, remainder)) = text.split_once([',', ' ']) else { return text };
    let is_weekday = word.starts_with(|c: char| c.is_ascii_alphabetic())
        && ["%a", "%A"].iter().any(|format| BrokenDownTime::parse(format, word).is_ok());
    if is_weekday { remainder.trim_start() } else { text }
}

/// Splits the zone off text that ends in a time: a name, an offset, or both in either order.
fn split_zone(text: &str) -> (&str, Option<i32>) {
    // JavaScript ends with the zone's long name in parentheses.
    let text = text.split_once(" (").filter(|_| text.ends_with(')')).map_or(text, |parts| parts.0);
    let (text, named_offset) = split_zone_name(text);
    let numeric = text.rfind(['+', '-']).and_then(|index| {
        let (head, offset) = text.split_at(index);
        head.contains(':').then_some(())?;
        let parse = |format: &&str| BrokenDownTime::parse(format, offset).ok()?.offset();
        Some((split_zone_name(head).0, Some(["%z", "%:z"].iter().find_map(parse)?.seconds())))
    });
    numeric.unwrap_or((text, named_offset))
}

fn split_zone_name(text: &str) -> (&str, Option<i32>) {
    let head = text.trim_end_matches(|c: char| c.is_ascii_uppercase());
    match ZONE_NAMES.iter().find(|(name, _)| *name == &text[head.len()..]) {
        Some((_, hours)) => (head.trim_end(), Some(hours * 3600)),
        None => (text.trim_end(), None),
    }
}

fn parse_clock(text: &str) -> Option<Time> {
    CLOCK_FORMATS.iter().find_map(|format| Time::strptime(format, text).ok())
}

/// A clock duration, an ISO 8601 duration such as `P1DT2H`, or one with units such as `1h 30m`.
/// Months and years have no fixed length, and are not accepted.
pub(super) fn parse_duration(text: &str) -> Option<f64> {
    let is_candidate = text.starts_with(|c: char| c.is_ascii_digit() || "+-P".contains(c));
    (is_candidate && text.len() <= MAX_TIME_LEN).then_some(())?;
    parse_clock_duration(text).or_else(|| {
        let span: Span = text.parse().ok()?;
        Some(span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.as_secs_f64())
    })
}

/// Hours and minutes with optional seconds, after optional days as pandas, Python and PostgreSQL
/// write them. A time of day is the duration since midnight.
pub(super) fn parse_clock_duration(text: &str) -> Option<f64> {
    let (days, clock) = match text.split_once(" day") {
        Some((days, suffix)) => (days, suffix.trim_start_matches(['s', ',', ' '])),
        None => ("0", text),
    };
    // 2:1 is a score.
    clock.split(':').nth(1).filter(|minutes| minutes.len() >= 2)?;
    let duration = match clock.matches(':').count() {
        1 => format!("{clock}:00").parse::<SignedDuration>(),
        _ => clock.parse(),
    };
    let duration =
        duration.ok().or_else(|| Some(parse_clock(clock)?.duration_since(Time::midnight())))?;
    Some(f64::from(days.parse::<i32>().ok()?) * SECONDS_PER_DAY + duration.as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: f64 = 1_583_064_000.0;

    #[test]
    fn each_format_gives_the_same_instant_and_its_offset() {
        for (text, hours) in [
            ("2020-03-01T12:00", None),
            ("2020-03-01 12:00:00Z", Some(0)),
            ("2020-03-01 14:00:00.000+02:00", Some(2)),
            ("2020-03-01 13:00:00 +0100 CET", Some(1)),
            ("2020-03-01T21:00[Asia/Tokyo]", Some(9)),
            ("Sun Mar  1 12:00:00 2020", None),
            ("01/Mar/2020:04:00:00 -0800", Some(-8)),
        ] {
            let actual = parse_datetime(text).map(|time| (time.seconds, time.offset));
            assert_eq!(actual, Some((NOON, hours.map(|hours| hours * 3600))), "{text}");
        }
        let parse = |text, format| parse_local_datetime(text, format).map(|time| time.seconds);
        assert_eq!(parse("1/3/2020 12:00", "%d/%m/%Y"), Some(NOON));
        assert_eq!(parse("Mar 1, 2020, 12:00 PM", "%b %d, %Y"), Some(NOON));
        assert_eq!(parse("March 2020", "%B %Y"), Some(NOON - 43_200.0));
        assert_eq!(parse_datetime("9999-12-31").unwrap().seconds, 253_402_214_400.0);
    }

    #[test]
    fn durations_may_be_negative_or_times_of_day() {
        assert_eq!(parse_duration("-1 days +23:59:30.5"), Some(-29.5));
        assert_eq!(parse_duration("25:30"), Some(91_800.0));
        assert_eq!(parse_duration("1:30 PM"), Some(48_600.0));
    }

    #[test]
    fn ranges_versions_and_scores_are_not_times() {
        for text in ["10-12", "1.2.10", "2:1", "0-0", "2020-02-30", "555-12-3456"] {
            assert_eq!((parse_datetime(text), parse_duration(text)), (None, None), "{text}");
            assert!(!is_local_datetime(text), "{text}");
        }
    }
}
