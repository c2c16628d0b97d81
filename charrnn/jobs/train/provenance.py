"""A run notes which text it learns from, so that a figure measured on that text can say so."""

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.log import RunLog
from charrnn.corpus.corpus import Corpus
from charrnn.corpus.fingerprints import MOST_MARKS, Fingerprint, file_marks
from charrnn.files.sources import INLINE, expand, files_to_train_on
from charrnn.predict.learned import LearnedText
from charrnn.system.errors import Note, ignore

MOST_FINGERPRINTS = 8  # A chain of fine-tunings keeps those of its last texts.


def note_what_is_learned(log: RunLog, corpus: Corpus, base: Checkpoint | None, note: Note) -> bool:
    """Fill in the log's file marks and fingerprints.

    Returns whether the held-out text is new to the model, and warns if it is not.
    """
    recipe, own = log.recipe, Fingerprint.of(corpus)
    val_files = expand([recipe.val_file] if recipe.val_file else [], recipe.include or ())
    files = [path for path in log.files if path != INLINE]
    if files:
        files = files_to_train_on(expand(files, recipe.include or ()), val_files, ignore)
    earlier = base.log if base and base.log else log
    old_marks = earlier.file_marks
    old_fingerprints = [one for one in earlier.fingerprints if not one.is_of_bag]

    log.file_marks = list(dict.fromkeys([*file_marks(files), *old_marks]))[:MOST_MARKS]
    log.fingerprints = [*old_fingerprints, own][-MOST_FINGERPRINTS:]
    if corpus.tokenizer.labels:
        log.fingerprints.append(Fingerprint.of_bag(corpus, learns_held_out=not recipe.val_file))

    if corpus.window:  # The textbook's windows overlap by design.
        return False
    # A run's own rules leave no copies, unless they are old. The base's may have left any.
    suspects = old_fingerprints if log.rules.separates_copies else [own]
    learned = LearnedText(suspects, old_marks, corpus.tokenizer.vocabulary, val_files)
    learned.add(corpus.texts(corpus.held_out))
    if what := learned.in_words("the held-out text"):
        note(
            f"Warning: the model has been trained on {what}, so the validation loss is too low. "
            "For a true one, start a run with a new --val-file."
        )
    return not what
