from docs.make_pictures import DOCS, run_tutorial


def test_the_tutorial_runs_and_what_it_says_is_true(tmp_path):
    pictures = tmp_path / "pictures"
    pictures.mkdir()
    names = run_tutorial(tmp_path, pictures)

    kept = {path.name for path in (DOCS / "images").iterdir()}
    assert {path.name for path in pictures.iterdir()} == kept - {"report.png", "speed.png"}
    assert all(m.score(names["X_test"], names["y_test"]) > 0.9 for m in names["models"].values())
    assert 168 < -names["logistic"].intercept_[0] / names["logistic"].coef_[0, 0] < 172
    assert any("Left out 'agreed_rate'" in note for note in names["run"].notes)
    assert names["scored"].height == 20
    assert (tmp_path / "loans.html").stat().st_size < 3_000_000
