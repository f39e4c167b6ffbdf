import json
import socket

from world import PROGRAM, World, address


class JsonValidate(World):
    def test_contract(self):
        self.check("json-validate")

    def test_numbers_are_exact_in_files_and_inline(self):
        numbers = "[0.3, 0.30000000000000000001, 9007199254740992, 9007199254740993, 2.0, 1e400]"
        rules = '[{"maximum": 0.3}, {"maximum": 0.3}, {"const": 9007199254740993}, {"const": 9007199254740993}, '
        rules += '{"type": "integer"}, {"minimum": 1e399}]'
        self.write("numbers.json", numbers)
        for source in ('"path": "numbers.json"', f'"data": {numbers}'):
            given = f'{{{source}, "schema": {{"prefixItems": {rules}}}}}'
            result = json.loads(self.run_program(PROGRAM, "run", address("json-validate"), "--yes", stdin=given))[
                "result"
            ]
            self.assertEqual([error["instancePath"] for error in result["errors"]], ["/1", "/2"])

    def test_what_python_alone_would_accept_is_not_json(self):
        for text, cause in (("[NaN]", "NaN"), ('{"a": 1, "a": 2}', '"a" twice'), ("[1,\n]", "line")):
            self.write("data.json", text)
            result = self.call("json-validate", {"path": "data.json"})
            self.assertFalse(result["valid"])
            self.assertIn(cause, result["errors"][0]["message"])

    def test_a_reference_is_not_fetched_even_where_it_could_be(self):
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        host = f"127.0.0.1:{listener.getsockname()[1]}"
        given = {"data": "text", "schema": {"$ref": f"http://{host}/id.json"}}
        self.assertIn(host, self.refusal("UNRESOLVED_REFERENCE", "json-validate", given, "--allow-net", host))
        listener.setblocking(False)
        self.assertRaises(BlockingIOError, listener.accept)
        self.write("id.json", json.dumps({"$id": f"http://{host}/id.json", "type": "integer"}).encode("utf-16"))
        self.assertEqual(self.call("json-validate", given | {"references": ["id.json"]})["errorCount"], 1)

    def test_many_long_errors_are_counted_and_fit_an_agent(self):
        result = self.call("json-validate", {"data": ["x" * 1000] * 200, "schema": {"items": {"type": "null"}}})
        self.assertEqual((result["errorCount"], len(result["errors"])), (200, 50))
        self.assertLess(len(json.dumps(result)), 32768)

    def test_a_wrong_schema_is_not_blamed_on_the_data(self):
        self.refusal("INVALID_SCHEMA", "json-validate", {"data": 1, "schema": {"type": "text"}})
