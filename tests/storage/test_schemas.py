"""The schemas, and not the classes, are the file format."""

import dataclasses

import pytest

import bayeskme as bk
from bayeskme.storage import schemas
from bayeskme.storage.encoding import can_store
from bayeskme.storage.schema import Schema
from bayeskme.storage.schemas import BY_TAG, schema_of


@pytest.mark.parametrize("schema", BY_TAG.values(), ids=BY_TAG)
def test_a_schema_names_its_class_and_leaves_no_field_out(schema):
    kind = schema.stored_class
    assert schema_of(kind) is schema
    if schema.to_fields is not None:
        return
    if dataclasses.is_dataclass(kind):
        # A field that takes no part in comparisons is worked out again after loading.
        fields = {field.name for field in dataclasses.fields(kind) if field.compare and field.init}
    else:
        fields = set(kind._fields)
    assert fields - {schema.code} <= set(schema.attributes.values())


def test_no_two_schemas_share_a_tag():
    assert len(BY_TAG) == sum(len(area.SCHEMAS) for area in schemas._AREAS)


def test_an_attribute_is_stored_under_the_name_in_its_schema():
    schema = Schema("Ridge", BY_TAG["RKME"].home, "strength", renamed={"strength": "penalty"})
    assert schema.take_apart(bk.RKME(penalty=0.5)) == {"strength": 0.5}
    assert schema.put_together({"strength": 0.5}) == bk.RKME(penalty=0.5)


def test_only_a_subclass_that_adds_nothing_is_stored_as_its_parent():
    class Same(bk.RKME):
        pass

    class Other(bk.RKME):
        def fit(self, X, kernel, *, weights, seed):
            return bk.Empirical().fit(X, kernel)

    assert schema_of(Same) is BY_TAG["RKME"]
    assert can_store(Same()) and not can_store(Other())
