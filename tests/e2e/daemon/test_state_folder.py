from tests.support.repos import git, make_repo


def test_the_state_can_move_to_the_folder_that_the_variable_names(make_rig, tmp_path):
    repo = make_repo(tmp_path / "shop")
    rig = make_rig({"workspace": {"repo": str(repo)}})
    name = rig.issue(1, "sh date +%N > new && git add new && git commit -qm new", "done Review")
    assert rig.start("--once").wait(90) == 0

    (rig.home / ".lorenz/state").rename(rig.root / "local")
    rig.env["LORENZ_STATE_DIR"] = str(rig.root / "local")
    assert rig.run("move", name, "Todo").returncode == 0
    assert rig.start("--once").wait(90) == 0

    assert git(repo, "rev-list", "--count", f"main..lorenz/{name}") == "2"
    assert (rig.root / "local/run").is_dir() and not (rig.home / ".lorenz/state").exists()
    (borrowed,) = (rig.workspaces / name / ".git/objects/info/alternates").read_text().splitlines()
    assert borrowed.startswith(f"{rig.root}/local/")
