//! Draws the speed-ups as an SVG chart.

use crate::measure::Comparison;

/// One bar for each comparison, as SVG.
pub(crate) fn draw(comparisons: &[Comparison]) -> String {
    let scale = 300.0 / comparisons.iter().map(Comparison::speedup).fold(1.0, f64::max);
    let bar = |(row, comparison): (usize, &Comparison)| {
        let (top, width, speedup) = (44 + row * 32, comparison.speedup() * scale, comparison.speedup());
        let (line, label) = (top + 16, 318.0 + width);
        format!(
            "<text x='300' y='{line}' text-anchor='end'>{}</text>\n<rect x='310' y='{top}' width='{width:.0}' height='22' fill='#2b6cb0'/>\n\
             <text x='{label:.0}' y='{line}'>{speedup:.1}×</text>\n",
            comparison.work
        )
    };
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='680' height='{}' font-family='sans-serif' font-size='14'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='340' y='24' text-anchor='middle' font-weight='bold'>Speed-up over the Go request sequence, replayed at a 20 ms round trip</text>\n{}</svg>\n",
        52 + comparisons.len() * 32,
        comparisons.iter().enumerate().map(bar).collect::<String>()
    )
}
