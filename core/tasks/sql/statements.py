"""Finding where one statement ends and the next begins, with or without semicolons."""

from collections.abc import Sequence

from core.tasks.sql.lexer import KEYWORDS, STOP, Lexeme


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Words that open a statement, and the words of which one must come next, where that is in doubt.
_OBJECTS = _words(
    """TABLE VIEW INDEX TRIGGER DATABASE SCHEMA FUNCTION PROCEDURE SEQUENCE TYPE DOMAIN EXTENSION
    MATERIALIZED TEMPORARY USER ROLE EVENT POLICY"""
)
_OPENERS = {"DROP": _OBJECTS, "ALTER": _OBJECTS, "REPLACE": {"INTO"}, "MERGE": {"INTO"}}
_VERBS = _words(
    """SELECT INSERT UPDATE DELETE WITH VALUES CREATE PRAGMA EXPLAIN TRUNCATE GRANT REVOKE VACUUM
    ANALYZE ATTACH DETACH REINDEX BEGIN COMMIT ROLLBACK SAVEPOINT SHOW DESCRIBE USE SET CALL COPY
    ("""
).union(_OPENERS)
# Words that open a statement only after a semicolon.
_LATER_VERBS = _words(
    """START END RELEASE COMMENT LOCK UNLOCK DO DECLARE REFRESH RENAME LOAD DESC TABLE PREPARE
    EXECUTE FETCH CLOSE RESET FLUSH OPTIMIZE"""
)
# No statement ends with one of these.
_UNFINISHED = _words(
    """SELECT DISTINCT ALL ANY SOME FROM JOIN LATERAL ON USING WHERE HAVING BY AND OR NOT IN EXISTS
    UNION INTERSECT EXCEPT MINUS AS FOR DO THEN ELSE WHEN CASE SET INTO VALUES TABLE COLUMN LIMIT
    GRANT REVOKE WITH LIKE BETWEEN MATERIALIZED ( , . = < > <= >= <> != + - / ||"""
)
_BODIES = _words("SELECT INSERT UPDATE DELETE VALUES REPLACE MERGE")
_ROUTINES = _words("TRIGGER FUNCTION PROCEDURE EVENT")
_BLOCK_KINDS = _words("IF CASE LOOP WHILE REPEAT")
_CLAUSES = _words("QUALIFY FETCH MINUS LATERAL STRAIGHT_JOIN LOCK ILIKE PIVOT UNPIVOT GO")
_MODIFIERS = _words("ROLLUP CUBE ORDINALITY")
_ACTIONS = _words("ADD DROP ALTER RENAME MODIFY CHANGE SET OWNER OWNED")


class Statement:
    """The tokens so far, and what they still need to be whole."""

    def __init__(self) -> None:
        self.lexemes: list[Lexeme] = []
        self.verb = ""
        self.last = ""  # in upper case, like `verb`; a template's `{% tag %}` is passed over
        self.brackets: list[Lexeme] = []  # those still open
        self.blocks: list[Lexeme] = []  # a routine's BEGINs that are still open
        self.is_routine = False
        self._awaits: frozenset[str] = frozenset()  # one of these must yet come
        self._subject = ""  # of CREATE: TABLE, TRIGGER...

    @property
    def is_known(self) -> bool:
        return self.verb in _VERBS or self.verb in _LATER_VERBS

    @property
    def could_end(self) -> bool:
        unfinished = self.last in _UNFINISHED and self.verb not in ("PRAGMA", "SET", "SHOW")
        if self.last == "VALUES" and self.lexemes[-2:-1] and self.lexemes[-2].text == "DEFAULT":
            unfinished = False
        return bool(self.verb) and not (unfinished or self.blocks or self._awaits)

    @property
    def ended_an_operand(self) -> bool:
        """So that no SELECT can follow. One can follow a `)`, as after WITH a AS (...)."""
        return self.last not in _UNFINISHED and self.last != ")" and not self.is_routine

    def ends_before(self, ahead: Sequence[str], after_a_gap: bool) -> bool:
        """Whether a line that opens with these three words must be another statement."""
        word, second, third = ahead
        if self.brackets or self.blocks:
            return False
        if word not in _VERBS:  # a stray word is taken for a statement, so that it is refused
            stray = after_a_gap and self.verb == "SELECT" and _is_plain_name(word)
            return self.could_end and (stray or (word == "DESC" and _is_plain_name(second)))
        if word == "CREATE" and self.verb == "CREATE":
            return True
        if not self.could_end or (word in _OPENERS and second not in _OPENERS[word]):
            return False
        match word:
            case "WITH":  # rather than WITH ROLLUP, WITH CHECK OPTION or WITH (NOLOCK)
                return second == "RECURSIVE" or (third in ("AS", "(") and second not in _MODIFIERS)
            case "(":
                return second == "SELECT"
            case "SET" | "VALUES" | "ANALYZE" | "TRUNCATE":
                return self.verb not in ("INSERT", "UPDATE", "MERGE", "ALTER", "CREATE", "LOAD")
            case "UPDATE" if self.last in ("KEY", "DUPLICATE"):
                return False
            case "USE":
                return second not in ("INDEX", "KEY")
            case "ROLLBACK":
                return self.last != "CONFLICT"
        return True

    def add(self, lexeme: Lexeme, following: str) -> None:
        self.lexemes.append(lexeme)
        word = lexeme.text.upper()
        if word.startswith("{%") or (word.startswith("{{") and not self.verb):
            return
        if not self.brackets and self.last != ".":
            self._note(lexeme, word, following)
        elif word in self._awaits and self._opens_its_body():
            self._awaits = frozenset()
        if word == "(":
            self.brackets.append(lexeme)
        elif word == ")" and self.brackets:
            self.brackets.pop()
        self.last = word

    def _opens_its_body(self) -> bool:
        """As in INSERT INTO t (SELECT ...), but not in WITH a AS (SELECT ...)."""
        before = [lexeme.text for lexeme in self.lexemes[-3:-1]]
        return len(self.brackets) == 1 and before[-1] == "(" and before[0] not in _UNFINISHED

    def _note(self, lexeme: Lexeme, word: str, following: str) -> None:
        if self.is_routine:
            if word == "BEGIN" and following not in ("=", ","):
                self.blocks.append(lexeme)
            elif word == "END" and self.last in (STOP, "BEGIN") and following not in _BLOCK_KINDS:
                self.blocks = self.blocks[:-1]
            if word in self._awaits or (self.last == "AS" and word[0] == "'"):
                self._awaits = frozenset()
        elif not self.verb or (self.verb in ("WITH", "EXPLAIN") and word in self._awaits):
            self.verb, self._awaits = word, _first_need(word)
        elif word == "WITH" and self.last == "AS":
            self._awaits = _BODIES
        elif word in self._awaits:
            self._awaits = frozenset()
        elif self.verb == "CREATE" and not self._subject and word in _OBJECTS:
            self._subject, self.is_routine = word, word in _ROUTINES
            if self.is_routine:
                self._awaits = _words("END EXECUTE")
            elif word == "TABLE":  # MySQL allows CREATE TABLE t SELECT, with no AS
                self._awaits = _words("( AS SELECT LIKE USING")


def _is_plain_name(word: str) -> bool:
    return word[:1].isalpha() and not (word in KEYWORDS or word in _VERBS or word in _CLAUSES)


def _first_need(verb: str) -> frozenset[str]:
    if verb in ("WITH", "EXPLAIN"):
        return _BODIES | ({"WITH"} if verb == "EXPLAIN" else set())
    if verb in ("INSERT", "REPLACE"):
        return _words("SELECT VALUES VALUE SET")
    return _ACTIONS if verb == "ALTER" else frozenset()
