//! A guess at a string that matches a regular expression.

use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind};

const MAX_PATTERN_BYTES: usize = 1024;
/// Bounds nested repetition, such as `((a{999}){999}){999}`.
const MAX_STEPS: usize = 10_000;

/// Repeats what may repeat until the string has `min_chars`. Lookaround is ignored, so `style`
/// varies the characters in the hope of meeting it.
pub(super) fn matching(pattern: &str, min_chars: usize, style: usize) -> Option<String> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return None;
    }
    let hir = ParserBuilder::new().nest_limit(32).build().parse(&without_lookaround(pattern));
    let hir = hir.ok()?;
    let write = |spare| {
        let mut writer = Writer { text: String::new(), steps: MAX_STEPS, spare, style };
        writer.write(&hir).map(|()| writer.text)
    };
    write(min_chars.saturating_sub(write(0)?.chars().count()))
}

fn without_lookaround(pattern: &str) -> String {
    let mut kept = String::new();
    let (mut open_groups, mut is_escaped, mut in_class) = (0_usize, false, false);
    for (at, c) in pattern.char_indices() {
        let was_inside = open_groups > 0;
        let looks_around =
            || ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|start| pattern[at..].starts_with(start));
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '[' => in_class = true,
            ']' => in_class = false,
            '(' if !in_class && (was_inside || looks_around()) => open_groups += 1,
            ')' if !in_class && was_inside => open_groups -= 1,
            _ => {}
        }
        if !was_inside && open_groups == 0 {
            kept.push(c);
        }
    }
    kept
}

struct Writer {
    text: String,
    steps: usize,
    /// Characters still to be added by optional repeats.
    spare: usize,
    style: usize,
}

impl Writer {
    fn write(&mut self, hir: &Hir) -> Option<()> {
        self.steps = self.steps.checked_sub(1)?;
        match hir.kind() {
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(literal) => {
                self.steps = self.steps.checked_sub(literal.0.len())?;
                self.text.push_str(std::str::from_utf8(&literal.0).ok()?);
            }
            HirKind::Class(class) => self.text.push(self.pick(class)?),
            HirKind::Capture(group) => self.write(&group.sub)?,
            HirKind::Concat(parts) => parts.iter().try_for_each(|part| self.write(part))?,
            HirKind::Alternation(branches) => self.write(&branches[self.style % branches.len()])?,
            HirKind::Repetition(repeat) => {
                let mut count = 0;
                while count < repeat.min || (self.spare > 0 && Some(count) != repeat.max) {
                    let before = self.text.len();
                    self.write(&repeat.sub)?;
                    if count >= repeat.min {
                        self.spare = self.spare.saturating_sub((self.text.len() - before).max(1));
                    }
                    count += 1;
                }
            }
        }
        Some(())
    }

    fn pick(&self, class: &Class) -> Option<char> {
        let Class::Unicode(class) = class else { return None };
        let ranges = class.ranges();
        let is_member = |c: &char| {
            let at = ranges.partition_point(|range| range.end() < *c);
            ranges.get(at).is_some_and(|range| range.start() <= *c)
        };
        let turn = if self.style == 0 { 0 } else { self.text.len() % 4 };
        let preferred = "aA1!".chars().cycle().skip(turn).take(4);
        preferred.chain('!'..='~').find(is_member).or(ranges.first().map(|range| range.start()))
    }
}
