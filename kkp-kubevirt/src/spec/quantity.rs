//! Kubernetes' quantities, such as `10Gi`.

/// The approximate value of a quantity.
pub(crate) fn bytes(quantity: &str) -> Option<f64> {
    let quantity = quantity.strip_prefix('+').unwrap_or(quantity);
    let number_end = quantity.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(quantity.len());
    let (number, suffix) = quantity.split_at(number_end);
    let bytes = number.parse::<f64>().ok()? * scale(suffix)?;
    bytes.is_finite().then_some(bytes)
}

fn scale(suffix: &str) -> Option<f64> {
    let power_among =
        |units: [&str; 6]| (1..).zip(units).find(|(_, unit)| *unit == suffix).map(|(power, _)| power);
    if let Some(power) = power_among(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        return Some(1024_f64.powi(power));
    }
    if let Some(power) = power_among(["k", "M", "G", "T", "P", "E"]) {
        return Some(1000_f64.powi(power));
    }
    match suffix {
        "" => Some(1.0),
        "m" => Some(0.001),
        exponent => Some(10_f64.powi(exponent.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::bytes;

    #[test]
    fn quantities_follow_kubernetes() {
        for (text, value) in
            [("1Mi", 1_048_576.0), ("1.5Gi", 1_610_612_736.0), ("2M", 2e6), ("1e7", 1e7), ("12", 12.0)]
        {
            assert_eq!(bytes(text), Some(value), "{text}");
        }
        for text in ["", "Gi", "10GB", "10 Gi", "-1Gi", "1.2.3", "10gi", "1e999"] {
            assert_eq!(bytes(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn no_text_is_a_negative_quantity(text in "[0-9.eEKMGi+é-]{0,8}") {
            prop_assert!(bytes(&text).is_none_or(|bytes| bytes >= 0.0));
        }
    }
}
