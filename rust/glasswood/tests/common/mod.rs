//! Seeded random data.

use glasswood::{Column, Objective, Table};

pub struct Random(pub u64);

impl Random {
    pub fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        ((self.0 ^ self.0 >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 11) as f64 / 2f64.powi(53)
    }

    pub fn below(&mut self, limit: usize) -> f64 {
        (self.uniform() * limit as f64).floor()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Feature {
    pub levels: usize,
    pub missing: f64,
    pub is_categorical: bool,
}

pub fn ordered(levels: usize, missing: f64) -> Feature {
    Feature { levels, missing, is_categorical: false }
}

pub fn categorical(levels: usize, missing: f64) -> Feature {
    Feature { levels, missing, is_categorical: true }
}

pub struct Data {
    pub features: Vec<Feature>,
    /// Whole numbers or NaN.
    pub columns: Vec<Vec<f64>>,
    pub labels: Vec<f64>,
    /// Whole numbers, zero among them.
    pub weights: Vec<f64>,
}

impl Data {
    /// Labels depend on every feature, and on whether it is missing. Multiclass has three classes.
    pub fn new(seed: u64, rows: usize, features: &[Feature], objective: Objective) -> Data {
        let mut random = Random(seed);
        let mut column = |feature: &Feature| -> Vec<f64> {
            let mut value = |_| match random.uniform() < feature.missing {
                true => f64::NAN,
                false => random.below(feature.levels),
            };
            (0..rows).map(&mut value).collect()
        };
        let columns: Vec<Vec<f64>> = features.iter().map(&mut column).collect();
        let label = |row: usize| {
            let effect = |(column, feature): (&Vec<f64>, &Feature)| match column[row] {
                value if value.is_nan() => 0.5,
                value if feature.is_categorical => (value * 2.4).sin(),
                value => (value * 7.0 / feature.levels as f64).sin(),
            };
            let signal: f64 = columns.iter().zip(features).map(effect).sum();
            let noisy = signal / (features.len() as f64).sqrt() + 2.0 * random.uniform() - 1.0;
            match objective {
                Objective::SquaredError => noisy,
                Objective::Logistic => f64::from(noisy > 0.0),
                _ => (noisy + 1.5).clamp(0.0, 2.0).floor(),
            }
        };
        let labels = (0..rows).map(label).collect();
        let weights = (0..rows).map(|row| if row == 0 { 1.0 } else { random.below(4) }).collect();
        Data { features: features.to_vec(), columns, labels, weights }
    }

    pub fn select(&self, rows: &[usize]) -> Data {
        let select = |values: &Vec<f64>| rows.iter().map(|&row| values[row]).collect();
        Data {
            features: self.features.clone(),
            columns: self.columns.iter().map(select).collect(),
            labels: select(&self.labels),
            weights: select(&self.weights),
        }
    }

    pub fn table(&self) -> Table<'_> {
        let categorical = (0..self.features.len()).filter(|&at| self.features[at].is_categorical);
        let table = Table::from_unnamed_columns(self.columns.iter().map(Column::numbers).collect());
        table.unwrap().with_categorical(categorical).unwrap()
    }
}
