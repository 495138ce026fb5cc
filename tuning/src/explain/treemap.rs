//! Lays out rectangles whose areas are in given proportions, and whose sides are nearly equal.
//!
//! This is the squarified treemap of Bruls, Huizing and van Wijk. It fills strips along the shorter
//! side of the free space, and ends a strip when one more rectangle would make its worst one thinner.

/// A rectangle, from its top left corner.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rectangle {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

impl Rectangle {
    fn transposed(self) -> Self {
        Self { x: self.y, y: self.x, width: self.height, height: self.width }
    }
}

/// Divides `free` among some weights, which are above zero. It looks best if the largest come first.
pub(super) fn divide(mut free: Rectangle, weights: &[u64]) -> Vec<Rectangle> {
    let scale = free.width * free.height / weights.iter().sum::<u64>() as f64;
    let areas = Vec::from_iter(weights.iter().map(|&weight| scale * weight as f64));
    let mut placed = Vec::new();
    while placed.len() < areas.len() {
        // A strip is a column of a wide space. A tall space is turned for that, and turned back.
        let is_tall = free.height > free.width;
        let turned = |it: Rectangle| if is_tall { it.transposed() } else { it };
        let (space, rest) = (turned(free), &areas[placed.len()..]);
        let worst = |count: usize| worst_ratio(&rest[..count], space.height);
        let count = (1..rest.len()).find(|&count| worst(count + 1) > worst(count));
        let strip = &rest[..count.unwrap_or(rest.len())];

        let (width, mut y) = (strip.iter().sum::<f64>() / space.height, space.y);
        for area in strip {
            placed.push(turned(Rectangle { x: space.x, y, width, height: area / width }));
            y += area / width;
        }
        free = turned(Rectangle { x: space.x + width, width: space.width - width, ..space });
    }
    placed
}

/// The largest ratio of a rectangle's longer side to its shorter, in a column of this height.
fn worst_ratio(areas: &[f64], height: f64) -> f64 {
    let square = (areas.iter().sum::<f64>() / height).powi(2);
    areas.iter().map(|area| (area / square).max(square / area)).fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn rectangles_have_their_share_of_the_space_and_do_not_overlap() {
        let random = &mut rlopt_support::Random::seed_from_u64(0);
        for count in 1..40 {
            let mut weights = Vec::from_iter((0..count).map(|_| random.random_range(1..5000)));
            weights.sort_by(|a, b| b.cmp(a));
            let placed = divide(Rectangle { x: 0.0, y: 0.0, width: 16.0, height: 9.0 }, &weights);
            let total: u64 = weights.iter().sum();
            for (index, a) in placed.iter().enumerate() {
                let share = a.width * a.height / 144.0;
                assert!((share - weights[index] as f64 / total as f64).abs() < 1e-9);
                assert!(a.x + a.width < 16.0 + 1e-6 && a.y + a.height < 9.0 + 1e-6);
                for b in &placed[..index] {
                    let across = (a.x + a.width).min(b.x + b.width) - a.x.max(b.x);
                    let down = (a.y + a.height).min(b.y + b.height) - a.y.max(b.y);
                    assert!(across.min(down) < 1e-6, "{a:?} {b:?}");
                }
            }
        }
    }
}
