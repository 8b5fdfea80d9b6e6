"""The kinds of data that a model can learn, a class for each.

Settings are checked before the first frame, so each imports its heavier needs only when it loads.
"""

from core.tasks.kind import DataKind
from core.tasks.questions.source import Forum, Questions
from core.tasks.source import Source
from core.tasks.sources.grammar_file import GrammarFile
from core.tasks.sources.pairs import Pairs
from core.tasks.sources.queries import Queries
from core.tasks.sources.schema import SchemaQueries, WrittenCorpus
from core.tasks.sources.text import Text

KINDS = (Questions, Forum, GrammarFile, Pairs, WrittenCorpus, Queries, Text, SchemaQueries)


def kind_of(source: Source) -> DataKind:
    return next(kind for kind in KINDS if kind.holds(source))(source)
