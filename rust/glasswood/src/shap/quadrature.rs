//! Gauss–Legendre rules on [0, 1]. With n points they are exact up to degree 2n − 1.

use std::f64::consts::PI;

#[derive(Clone, Copy)]
pub(super) struct Point {
    pub t: f64,
    pub weight: f64,
}

pub(super) fn rule(points: usize) -> Vec<Point> {
    let n = points as f64;
    // The Legendre polynomial of degree n and its derivative.
    let legendre = |x: f64| {
        let next = |(value, before): (f64, f64), k: f64| {
            (((2.0 * k - 1.0) * x * value - (k - 1.0) * before) / k, value)
        };
        let (value, before) = (1..=points).map(|k| k as f64).fold((1.0, 0.0), next);
        (value, n * (x * value - before) / (x * x - 1.0))
    };
    let point = |at: usize| {
        // Rounding the first guess hides the platform's last bits from Newton's method.
        let mut x = f64::from((PI * (at as f64 + 0.75) / (n + 0.5)).cos() as f32);
        for _ in 0..6 {
            let (value, slope) = legendre(x);
            x -= value / slope;
        }
        let (t, slope) = ((1.0 - x) / 2.0, legendre(x).1);
        Point { t, weight: 1.0 / ((1.0 - x * x) * slope * slope) }
    };
    (0..points).map(point).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn powers_integrate_exactly() {
        for points in [1, 2, 3, 8, 51, 512] {
            for degree in [0, points, 2 * points - 1] {
                let sum: f64 =
                    super::rule(points).iter().map(|p| p.weight * p.t.powi(degree as i32)).sum();
                assert!(
                    (sum * (degree + 1) as f64 - 1.0).abs() < 1e-11,
                    "{points} points, degree {degree}"
                );
            }
        }
    }
}
