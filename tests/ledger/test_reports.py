from actors.jobs import Job
from lorenz.ledger.reports import load_report, save_report
from lorenz.model.messages import Report


def test_reports_do_not_pile_up_and_one_that_a_kill_cut_short_leaves_the_one_before(tmp_path):
    job = Job(tmp_path)
    assert load_report(job) is None
    for seq in (8, 9, 10):
        save_report(job, Report(run="run-1", seq=seq))
    _, saved = sorted(tmp_path.iterdir())
    saved.with_name(saved.name.replace("10", "11")).write_bytes(saved.read_bytes()[:20])
    assert load_report(job).seq == 10
