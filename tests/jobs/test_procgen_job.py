import adaptlam
from adaptlam.jobs.collect import collect
from adaptlam.progress import Progress


def test_only_the_mix_wins_the_levels_of_both_datasets(tmp_path, procgen):
    target, source = (
        collect("procgen:maze", 1500, Progress(), env_args={"levels": levels}, policy="expert")
        for levels in ("300-305", "306-311")
    )
    options = {"encoder": "whitened", "steps": 400, "batch_size": 64, "gamma": 0.9, "cql_alpha": 4}
    scoring = {"env": "procgen:maze", "env_args": {"levels": "300-311"}, "episodes": 12}
    scoring["act"] = "greedy"
    result = adaptlam.train(target, source, lam="0,0.5,1", out=tmp_path, **options, **scoring)
    target_only, mixed, source_only = (row.score for row in result.comparison)
    assert mixed > 9
    assert max(target_only, source_only) < 7
    assert "new episodes" not in (tmp_path / "report.html").read_text()
