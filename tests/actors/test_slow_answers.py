from types import SimpleNamespace

from actors.slow_answers import SlowAnswers


class Service:
    """Its threads run only when the test says so."""

    def __init__(self, remembered):
        self.threads, self.worked, self.replies = [], [], []
        self.answers = SlowAnswers(SimpleNamespace(in_background=self.threads.append), remembered)

    def gets(self, request, sender="web"):
        def work():
            self.worked.append(request)
            return f"answer {len(self.worked)}"

        self.answers.answer(request, work, lambda answer: self.replies.append((sender, answer)))

    def finishes(self):
        while self.threads:
            self.threads.pop(0)()


def test_a_repeat_during_the_work_starts_none_and_the_latest_sender_is_answered():
    service = Service(remembered=0)
    service.gets("a", "the old web")
    service.gets("a", "the new web")
    service.finishes()

    assert service.replies == [("the new web", "answer 1")]


def test_a_late_repeat_gets_the_same_answer_for_as_long_as_that_is_remembered():
    service = Service(remembered=1)
    for request in "aaba":
        service.gets(request)
        service.finishes()

    assert service.worked == ["a", "b", "a"]
    assert [answer for _, answer in service.replies] == ["answer 1", "answer 1", "answer 2", "answer 3"]
