//! Medians, spreads and percentiles.

/// A median between its quartiles. With three values those are the lowest and the highest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Summary {
    pub(super) low: f64,
    pub(super) median: f64,
    pub(super) high: f64,
}

impl Summary {
    pub(super) fn of(values: &[f64]) -> Option<Self> {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len().checked_sub(1)?;
        let median = f64::midpoint(sorted[last / 2], sorted[last.div_ceil(2)]);
        Some(Self { low: sorted[last / 4], median, high: sorted[last - last / 4] })
    }
}

/// The least of the `sorted` values that `rank` ten-thousandths of them do not exceed.
pub(super) fn percentile<T: Copy>(sorted: &[T], rank: usize) -> Option<T> {
    sorted.get((sorted.len() * rank).div_ceil(10_000).saturating_sub(1)).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(values: &[f64]) -> Option<[f64; 3]> {
        Summary::of(values).map(|summary| [summary.low, summary.median, summary.high])
    }

    #[test]
    fn few_rounds_show_their_whole_range() {
        assert_eq!(summary(&[]), None);
        assert_eq!(summary(&[4.0]), Some([4.0; 3]));
        assert_eq!(summary(&[4.0, 2.0]), Some([2.0, 3.0, 4.0]));
        assert_eq!(summary(&[9.0, 1.0, 2.0]), Some([1.0, 2.0, 9.0]));
    }

    #[test]
    fn many_rounds_leave_their_outliers_out() {
        assert_eq!(summary(&[900.0, 5.0, 0.0, 4.0, 6.0]), Some([4.0, 5.0, 6.0]));
    }

    #[test]
    fn a_percentile_is_a_value_that_occurred() {
        let values: Vec<u32> = (1..=2000).collect();
        let found = [0, 5000, 9900, 9990, 10_000].map(|rank| percentile(&values, rank).unwrap());
        assert_eq!(found, [1, 1000, 1980, 1998, 2000]);
        assert_eq!(percentile(&[1, 2, 3], 9990), Some(3));
        assert_eq!(percentile::<u32>(&[], 5000), None);
    }
}
