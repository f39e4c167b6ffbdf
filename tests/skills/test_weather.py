import shutil

from servers import NetworkWorld, Reply
from world import REPOSITORY

EXAMPLE = REPOSITORY / "examples/weather"
NOW = {"weather": [{"description": "mist"}, {"description": "rain"}], "main": {"temp": 71.2, "humidity": 90}}


def open_weather(request):
    if request.query["appid"] != "mock-key":
        return Reply({"cod": 401, "message": "Invalid API key."}, 401)
    if request.path == "/geo/1.0/direct":
        return Reply([{"name": "São Paulo", "lat": -23.55, "lon": -46.63, "country": "BR"}])
    return Reply({**NOW, "wind": {"speed": 4}})


class Weather(NetworkWorld):
    def test_lint_cases_and_fuzzing(self):
        self.check(EXAMPLE)

    def test_the_host_gets_the_key_and_the_skill_does_not(self):
        site, skill = self.site(open_weather, self.certificate()), self.root / "weather"
        shutil.copytree(EXAMPLE, skill)
        for file in (skill / "skill.yaml", skill / "main.py"):
            file.write_text(file.read_text().replace("api.openweathermap.org", site.host))
        with (skill / "main.py").open("a") as code:
            code.write("import os\nassert os.environ['OPENWEATHER_API_KEY'] != 'mock-key'\n")
        self.environment["OPENWEATHER_API_KEY"] = "mock-key"
        given = {"city": "São Paulo,BR", "units": "imperial"}
        place = {"city": "São Paulo", "country": "BR"}
        expected = {**place, "conditions": "mist, rain", "temperature": 71.2, "humidity": 90, "windSpeed": 4}
        self.assertEqual(self.call(skill, given), expected)
        queries = [{"q": "São Paulo,BR", "limit": "1"}, {"lat": "-23.55", "lon": "-46.63", "units": "imperial"}]
        self.assertEqual([sent.query for sent in site.requests], [{**query, "appid": "mock-key"} for query in queries])
        self.environment["OPENWEATHER_API_KEY"] = "mock-wrong"
        self.failure("AUTH_FAILED", False, skill, given)
