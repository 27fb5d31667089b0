//! A column that comes in pieces.

pub(super) struct Chunks<T> {
    /// Each piece's first row, and then the number of rows.
    starts: Vec<usize>,
    pieces: Vec<T>,
}

/// From the pieces, each with its length.
impl<T> FromIterator<(usize, T)> for Chunks<T> {
    fn from_iter<I: IntoIterator<Item = (usize, T)>>(parts: I) -> Self {
        let mut chunks = Chunks { starts: vec![0], pieces: Vec::new() };
        for (rows, piece) in parts {
            chunks.starts.push(chunks.rows() + rows);
            chunks.pieces.push(piece);
        }
        chunks
    }
}

impl<T> Chunks<T> {
    pub fn rows(&self) -> usize {
        self.starts[self.pieces.len()]
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        self.starts.windows(2).map(|ends| ends[1] - ends[0]).zip(&self.pieces)
    }

    /// Has each piece from `row` on fill its part of `out`, given the first of its own rows.
    pub fn read(&self, mut row: usize, mut out: &mut [f64], fill: impl Fn(&T, usize, &mut [f64])) {
        while !out.is_empty() {
            let at = self.starts.partition_point(|&start| start <= row) - 1;
            let (head, tail) = out.split_at_mut(out.len().min(self.starts[at + 1] - row));
            fill(&self.pieces[at], row - self.starts[at], head);
            (row, out) = (row + head.len(), tail);
        }
    }
}
