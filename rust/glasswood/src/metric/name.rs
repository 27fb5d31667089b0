//! Metrics by XGBoost's names.

use std::fmt;
use std::mem::discriminant;
use std::str::FromStr;

use super::{Cutoff, Metric};
use crate::error::{Error, Result};
use crate::names::unknown_name;

const WHOLE: Cutoff = Cutoff { top: None, is_strict: false };

const NAMES: [(&str, Metric); 22] = [
    ("rmse", Metric::Rmse),
    ("rmsle", Metric::Rmsle),
    ("mae", Metric::Mae),
    ("mape", Metric::Mape),
    ("mphe", Metric::Mphe),
    ("quantile", Metric::Quantile),
    ("poisson-nloglik", Metric::PoissonNll),
    ("gamma-nloglik", Metric::GammaNll),
    ("gamma-deviance", Metric::GammaDeviance),
    ("tweedie-nloglik", Metric::TweedieNll(1.5)),
    ("logloss", Metric::LogLoss),
    ("error", Metric::Error(0.5)),
    ("auc", Metric::Auc),
    ("aucpr", Metric::AucPr),
    ("mlogloss", Metric::MultiLogLoss),
    ("merror", Metric::MultiError),
    ("ndcg", Metric::Ndcg(WHOLE)),
    ("map", Metric::Map(WHOLE)),
    ("pre", Metric::Precision(WHOLE)),
    ("cox-nloglik", Metric::CoxNll),
    ("aft-nloglik", Metric::AftNll),
    ("interval-regression-accuracy", Metric::IntervalAccuracy),
];

impl fmt::Display for Metric {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let named = NAMES.iter().find(|named| discriminant(&named.1) == discriminant(self));
        formatter.write_str(named.map_or("", |named| named.0))?;
        match *self {
            Metric::Error(0.5) => Ok(()),
            Metric::Error(number) | Metric::TweedieNll(number) => write!(formatter, "@{number}"),
            Metric::Ndcg(cutoff) | Metric::Map(cutoff) | Metric::Precision(cutoff) => {
                cutoff.top.map_or(Ok(()), |top| write!(formatter, "@{top}"))?;
                formatter.write_str(if cutoff.is_strict { "-" } else { "" })
            }
            _ => Ok(()),
        }
    }
}

fn parse(text: &str) -> Option<Metric> {
    let (rest, is_strict) = text.strip_suffix('-').map_or((text, false), |rest| (rest, true));
    let (name, setting) = rest.split_once('@').map_or((rest, None), |(name, at)| (name, Some(at)));
    let cutoff = || {
        let top = setting.map(str::parse).transpose().ok().filter(|top| *top != Some(0))?;
        Some(Cutoff { top, is_strict })
    };
    let number = || setting?.parse().ok().filter(|number: &f64| number.is_finite());
    match NAMES.iter().find(|named| named.0 == name)?.1 {
        Metric::Ndcg(_) => cutoff().map(Metric::Ndcg),
        Metric::Map(_) => cutoff().map(Metric::Map),
        _ if is_strict => None,
        Metric::Precision(_) => cutoff().map(Metric::Precision),
        metric if setting.is_none() => Some(metric),
        Metric::Error(_) => number().map(Metric::Error),
        Metric::TweedieNll(_) => {
            number().filter(|power| *power > 1.0 && *power < 2.0).map(Metric::TweedieNll)
        }
        _ => None,
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse(text).ok_or_else(|| unknown_name(text, &NAMES.map(|(name, _)| name)))
    }
}
