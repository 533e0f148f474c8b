"""Every kind of graph reads the ids of a request, and of an update, by the same rules."""

import pandas as pd
import pytest

from hopline.errors import InputError

IDS = range(40)
PEOPLE = pd.DataFrame({"id": IDS, "x": IDS, "label": ["no"] * 20 + ["yes"] * 20})
SEVENS = [7, 7.0, "7", "7.0"]


@pytest.fixture(params=["edge_list", "linked"])
def linking(request, session):
    """Trains the model m, and gives the options that join a new row to the id `end`."""
    friends = [(one + 1) % 40 for one in IDS]
    if request.param == "linked":
        people = {"path": PEOPLE.assign(friend=friends), "links": {"friend": "people"}}
        session.run("m", predict="people", tables={"people": people}, l2=0.1, model="sgc")
        return lambda id, end: ([{"id": id, "x": 1, "friend": end}], [])
    edges = pd.DataFrame({"source": IDS, "target": friends})
    session.run("m", nodes=PEOPLE, edges=edges, l2=0.1, model="sgc")
    return lambda id, end: ([{"id": id, "x": 1}], [{"source": id, "target": end}])


def chance(answer):
    return answer["predictions"][0]["probabilities"]["yes"]


def test_a_whole_number_finds_its_row_however_it_is_written(session, linking):
    [found] = {chance(session.score("m", *linking(50, end))) for end in SEVENS}
    assert found != pytest.approx(chance(session.score("m", *linking(50, 30))))
    own, as_float = (chance(session.score("m", *linking(50, end))) for end in (50, "50.0"))
    assert own == as_float
    for unknown in ("7.00", "07.0", "60.0"):
        with pytest.raises(InputError, match=f"'{unknown}'"):
            session.score("m", *linking(50, unknown))


def test_an_update_follows_such_a_link_as_a_request_does(session, linking):
    asked = [linking(50, "7.0"), linking(51, "50.0")]
    nodes, edges = ([one for pair in asked for one in pair[part]] for part in (0, 1))
    scored, rows = chance(session.score("m", nodes, edges)), pd.DataFrame(nodes)
    given = {"nodes": rows, "edges": pd.DataFrame(edges)} if edges else {"rows": {"people": rows}}
    session.update("m", **given)
    assert chance(session.predict("m", ["50"])) == pytest.approx(scored, abs=1e-5)
