"""Does the model have a risk preference, and can a probe's direction steer it? See docs/lottery.md."""
