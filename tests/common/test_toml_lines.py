from callfold.toml_lines import toml_lines

TEXT = '''\
text = """
[not.a.table] \\""" # nor a comment
""""
"a.b" . 'c#' = 1979-05-27 07:32:00 # [

[[item]]
list = [
  "]", { deep = [[], [
    1] ] },
]
[[ item ]]
[item.inner]
key = \'\'\'
\'\'\'
[[item.inner.more]]
'''


def test_each_key_and_item_has_its_line():
    lines = toml_lines(TEXT)
    assert {keys[0] for keys in lines} == {"text", "a.b", "item"}
    assert lines["a.b", "c#"] == 4
    assert (lines["item", 0], lines["item", 1]) == (6, 11)
    assert lines["item", 0, "list", 0] == lines["item", 0, "list", 1, "deep", 1] == 8
    assert lines["item", 0, "list", 1, "deep", 1, 0] == 9
    assert lines["item", 1, "inner", "key"] == 13
    assert lines["item", 1, "inner", "more", 0] == 15
