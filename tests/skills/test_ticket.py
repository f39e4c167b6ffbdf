from world import REPOSITORY, World


class Ticket(World):
    def test_lint_cases_and_fuzzing_of_each_step(self):
        for skill in ("extract-ticket", "search-articles", "draft-reply", "send-mail"):
            with self.subTest(skill):
                self.check(REPOSITORY / "examples/ticket" / skill)
