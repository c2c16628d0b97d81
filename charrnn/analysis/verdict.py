"""Whether a run was overfitting or still improving, and what to try next."""

from charrnn.training.record import Record

RISE = 0.005  # nats from the best validation to the last that count as getting worse
GAP = 0.8  # A training loss below this share of the validation loss is partly memory.


def verdict(record: Record, ngram: float) -> str:
    best, recent = record.history.best, record.history.recent()
    assert best and recent
    if record.history.validations[-1].loss > best.loss + RISE:
        if recent.loss > best.loss:
            return "Unsteady: the loss rose again, so the best weights are kept. Try a lower --lr."
        return "Overfitting, so the best weights are kept. Try more text, or fewer --epochs."
    if record.step > 3 * record.steps_per_epoch and recent.loss < GAP * best.loss:
        return "Close to overfitting. More text would help more than more time."
    if record.history.validations_since_best > 1:
        return "No longer improving. Try more text, or a larger --hidden."
    behind = ", but behind the n-gram model" if best.loss > ngram else ""
    seconds = max(10, 4 * record.seconds)
    time = f"{seconds / 60:.0f}m" if seconds >= 55 else f"{seconds:.0f}s"
    return f"Still improving{behind}. Try a longer run, such as --time {time}."
