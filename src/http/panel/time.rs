//! Times, for people to read.

use askama::filters::Safe;

use super::PageContext;
use crate::clock::Timestamp;

fn render_time_element(at: Timestamp, text: &str) -> Safe<String> {
    Safe(format!(r#"<time datetime="{at}" title="{}">{text}</time>"#, format_absolute_time(at)))
}

fn format_absolute_time(at: Timestamp) -> String {
    jiff::Timestamp::from(at).strftime("%-d %b %Y, %H:%M UTC").to_string()
}

impl PageContext {
    /// A moment in the past, such as "5 minutes ago".
    pub fn ago(&self, at: Timestamp) -> Safe<String> {
        let (count, unit) = match self.site().now().since(at).as_secs() / 60 {
            0 => return render_time_element(at, "just now"),
            minutes @ ..60 => (minutes, "minute"),
            minutes @ ..1440 => (minutes / 60, "hour"),
            minutes @ ..43_200 => (minutes / 1440, "day"),
            _ => {
                return render_time_element(at, &jiff::Timestamp::from(at).strftime("%-d %b %Y").to_string());
            }
        };
        render_time_element(at, &format!("{count} {unit}{} ago", if count == 1 { "" } else { "s" }))
    }

    /// A moment to the minute, with its time zone.
    pub fn moment(&self, at: Timestamp) -> Safe<String> {
        render_time_element(at, &format_absolute_time(at))
    }
}
