from tools.checks.lint import crowded_folders


def test_a_folder_may_have_twenty_sources_besides_its_tests_and_subfolders():
    full = [f"a/part{number}.cc" for number in range(20)]
    assert crowded_folders([*full, "a/x_test.cc", "a/test_x.py", "a/x.test.ts", "a/b/x.cc"]) == []
    assert crowded_folders([*full, "a/testing.py"]) == ["a has 21"]
