"""Finding the links and the columns that a question names. What is unclear is refused."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from hopline.specs.question import QuestionSpec
from hopline.specs.tables import did_you_mean
from hopline.workers.kinds.linked.features.features import hop_name
from hopline.workers.kinds.linked.question import language
from hopline.workers.kinds.linked.question.language import Call, Name, Parsed, filled, references
from hopline.workers.kinds.linked.question.plan import (
    Formula,
    Plan,
    Probe,
    RowFormula,
    Step,
    Term,
    operand,
)
from hopline.workers.kinds.linked.schema import Schema
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.expressions.checking import Node
from hopline.workers.tables.expressions.engine import ExpressionError, naming, title_of
from hopline.workers.tables.formats.names import find_name, fold, list_names

MOST_STEPS = 8
_AS_NUMBER = {
    "count": "CASE WHEN value IS NOT NULL THEN 1 END",
    "distinct": "md5_number_upper(value::VARCHAR) >> 11",  # float64 holds these 53 bits
}


def resolve(
    question: QuestionSpec, schema: Schema, columns: Mapping[str, Sequence[str]]
) -> tuple[Plan, dict[str, list[str]]]:
    """Given the columns of each table that has a file. Also gives the SQL of their measures."""
    assert question.target
    measures: dict[str, list[str]] = {name: [] for name in columns}

    def formula(option: str, text: str, parsed: Parsed) -> Formula:
        resolver = _Resolver(schema, columns, title_of(option, text), measures)
        with naming(resolver.title):
            if parsed.answer == "list":
                terms = [resolver.items(*parsed.calls)]
            else:
                terms = [resolver.term(call, option == "target") for call in parsed.calls]
        return Formula(title=resolver.title, sql=parsed.sql, terms=terms)

    parsed, text = language.parse_target(question.target), question.among
    target = formula("target", question.target, parsed)
    among = formula("among", text, language.parse_among(text)) if text else None
    return Plan(target=target, among=among, answer=parsed.answer), measures


def table_at(schema: Schema, steps: Sequence[Step]) -> str:
    if not steps:
        return schema.predict
    link = schema.links[steps[-1].link]
    return link.table if steps[-1].is_hop else link.target


def timed_hop(schema: Schema, steps: Sequence[Step]) -> int | None:
    """The place of the last hop into a table with times. A horizon or a window is about that."""
    hops = (at for at in reversed(range(len(steps))) if steps[at].is_hop)
    return next((at for at in hops if schema.tables[table_at(schema, steps[: at + 1])].timed), None)


@dataclass(frozen=True)
class _Resolver:
    schema: Schema
    columns: Mapping[str, Sequence[str]]
    title: str
    measures: dict[str, list[str]]

    def term(self, call: Call, is_target: bool) -> Term:
        if not call.statistic:
            return Term(statistic="max", steps=[], value=self._row_formula(call.argument, []))
        path, counts = language.path_of(call.argument), call.statistic == "count"
        steps = max((self._walk(one) for one in references(call.argument)), key=len)
        of_rows = bool(path and len(steps) == len(path) and steps[-1].is_hop)
        if path and of_rows and not counts:
            if not self._has(table_at(self.schema, steps[:-1]), path[-1]):
                names = list_names(self.columns[table_at(self.schema, steps)])
                raise ExpressionError(
                    f"{call.statistic}() needs a column after {quote(path[-1].text)}: {names}."
                )
            steps, of_rows = steps[:-1], False
        steps = self._to_last_hop(call, steps, is_target or bool(call.window))
        value = None if of_rows else call.argument
        if value and call.statistic in _AS_NUMBER:
            value = filled(_AS_NUMBER[call.statistic], value=value)
        if call.condition:
            kept = value or filled("1")
            value = filled("CASE WHEN met THEN kept END", met=call.condition, kept=kept)
        formula = self._row_formula(value, steps) if value else None
        return Term(statistic=call.statistic, steps=steps, window=call.window, value=formula)

    def items(self, call: Call) -> Term:
        """The rows that a link leads to. The value only tells which ways meet the FILTER."""
        path = language.path_of(call.argument) or []
        steps = max((self._walk(one) for one in references(call.argument)), key=len)
        hops = self._to_last_hop(call, steps, needs_times=True)
        if len(steps) != len(path) or steps == hops:
            table = table_at(self.schema, steps)
            links = [self.schema.links[at].column for at in self.schema.links_from(table)]
            raise ExpressionError(
                "distinct() as a target asks for recommendations, so its path ends in a link to "
                f"the items. The links of {table!r} are: {list_names(links) or 'none'}. Add the "
                "column to its links, or write count(DISTINCT ...) for a number."
            )
        met = call.condition and filled("CASE WHEN met THEN 1 END", met=call.condition)
        value = self._row_formula(met, hops) if met else None
        return Term(statistic="distinct", steps=steps, value=value)

    def _to_last_hop(self, call: Call, steps: list[Step], needs_times: bool) -> list[Step]:
        while steps and not steps[-1].is_hop:
            steps = steps[:-1]
        if not steps:
            raise self._no_path(next(references(call.argument))[0], self.schema.predict)
        if len(steps) > MOST_STEPS:
            raise ExpressionError(f"a path has more than {MOST_STEPS} steps. Give a shorter one.")
        if needs_times and timed_hop(self.schema, steps) is None:
            raise ExpressionError(
                f"the table {table_at(self.schema, steps)!r} has no times, so nothing tells when "
                "its rows came. Give it a time_column or a time_link."
            )
        return steps

    def _row_formula(self, tree: Node, steps: list[Step]) -> RowFormula:
        """Each largest part that reads one table becomes a measure of that table."""
        probes: list[Probe] = []

        def bare(node: Node) -> Node | None:
            return language.column(path[-1].text) if (path := language.path_of(node)) else None

        def take(node: Node) -> Node | None:
            places = {self._place(path, steps) for path in references(node)}
            if len(places) != 1:
                return None
            [place], sql = places, language.checked_text(language.replaced(node, bare))
            if sql not in (own := self.measures[place.table]):
                own.append(sql)
            probes.append(place.model_copy(update={"measure": own.index(sql)}))
            return language.column(operand(len(probes) - 1))

        return RowFormula(sql=language.checked_text(language.replaced(tree, take)), probes=probes)

    def _place(self, path: list[Name], steps: list[Step]) -> Probe:
        """A bare name is a column of the path's last table, or else of the nearest before it."""
        places = [*self._places(path[:-1], steps)]
        for place in places:
            if self._has(place.table, path[-1]):
                return place
        walked = self._walk(path[:-1])
        if not places and len(walked) < len(path) - 1:
            raise self._no_path(path[len(walked)], table_at(self.schema, walked))
        if not places:
            written = ".".join(name.text for name in path)
            raise ExpressionError(
                f"{quote(written)} is a column of many rows. Put it in a count, sum, mean, min or "
                "max of its own."
            )
        table = places[0].table
        names = [*self.columns.get(table, []), *islice(self._paths(table), 20)]
        raise ExpressionError(
            f"{table!r} has no column {quote(path[-1].text)}. {did_you_mean(path[-1].text, names)} "
            "Text goes in single quotes, and a name with a space or a dot in double quotes."
        )

    def _places(self, start: list[Name], steps: list[Step]) -> Iterator[Probe]:
        """`start` is a whole path, or the name of a table on the path, or joins from one."""
        if start and len(walked := self._walk(start)) == len(start):
            depth = max((at + 1 for at, step in enumerate(walked) if step.is_hop), default=0)
            if walked[:depth] == steps[:depth]:
                joins = tuple(step.link for step in walked[depth:])
                yield Probe(
                    depth=depth, joins=joins, table=table_at(self.schema, walked), measure=0
                )
        for depth in range(len(steps), -1, -1):
            table, joins = table_at(self.schema, steps[:depth]), ()
            for name in start[bool(start) and fold(start[0].text) == fold(table) :]:
                if (link := self._join(table, name)) is None:
                    break
                table, joins = self.schema.links[link].target, (*joins, link)
            else:
                yield Probe(depth=depth, joins=joins, table=table, measure=0)

    def _has(self, table: str, name: Name) -> bool:
        return not name.link and bool(find_name(self.columns.get(table, []), name.text))

    def _walk(self, path: list[Name]) -> list[Step]:
        """As far as its names are those of hops and joins."""
        steps: list[Step] = []
        for name in path:
            table = table_at(self.schema, steps)
            if (link := self._hop(table, name)) is not None:
                steps.append(Step(link=link, is_hop=True))
            elif (link := self._join(table, name)) is not None:
                steps.append(Step(link=link, is_hop=False))
            else:
                break
        return steps

    def _hop(self, table: str, name: Name) -> int | None:
        links = self.schema.links
        named = [
            at for at in self.schema.links_to(table) if fold(links[at].table) == fold(name.text)
        ]
        found = [at for at in named if not name.link or fold(links[at].column) == fold(name.link)]
        if named and len(found) != 1:
            choices = " or ".join(f"{links[at].table}[{links[at].column}]" for at in named)
            raise ExpressionError(f"say by which link {name.text!r} leads to {table!r}: {choices}.")
        return found[0] if found else None

    def _join(self, table: str, name: Name) -> int | None:
        links, wanted = self.schema.links, "" if name.link else fold(name.text)
        own = self.schema.links_from(table)
        return next((at for at in own if fold(links[at].column) == wanted), None)

    def _paths(self, table: str, hops: int = 3) -> Iterator[str]:
        """The shortest first."""
        level = [("", table)]
        for _ in range(hops):
            level = [
                (f"{path}.{hop_name(self.schema, at)}", self.schema.links[at].table)
                for path, end in level[:20]
                for at in self.schema.links_to(end)
            ]
            yield from (path[1:] for path, _ in level)

    def _no_path(self, name: Name, table: str) -> ExpressionError:
        paths = list_names([*islice(self._paths(table), 21)]) or "none"
        return ExpressionError(
            f"no table {quote(name.text)} links to {table!r}. The paths from there are: {paths}."
        )
