from outfeed._base.api import METHODS, messages


def test_the_class_of_every_message_is_made_at_import_and_kept():
    kept = {kind.DESCRIPTOR.full_name for kind in vars(messages).values()}
    waiting = [kind for method in METHODS.values() for kind in (method.input_type, method.output_type)]
    reached = set()
    while waiting:
        if (kind := waiting.pop()).full_name not in reached:
            reached.add(kind.full_name)
            waiting += [field.message_type for field in kind.fields if field.message_type]
    assert "outfeed.v1.Histogram" in reached and reached <= kept
