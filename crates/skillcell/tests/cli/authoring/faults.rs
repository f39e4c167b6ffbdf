//! Skills with one fault each, which `test` must catch, beside the same skill without it, which must raise no alarm.

use crate::support::*;

/// In any of its texts, `«faulty|sound»` is where the two differ.
#[derive(Default)]
struct Fault {
    keys: &'static str,
    code: &'static str,
    case: &'static str,
    flags: &'static str,
    /// The one check that does not pass: its verdict and layer, and what it says.
    verdict: &'static str,
    says: &'static [&'static str],
}

fn variant(text: &str, is_faulty: bool) -> String {
    let pieces = text.split(['«', '»']).enumerate();
    pieces
        .map(|(at, piece)| if at % 2 == 0 { piece } else { piece.split('|').nth(usize::from(!is_faulty)).unwrap() })
        .collect()
}

fn check(fault: Fault) {
    for is_faulty in [true, false] {
        let world = World::new();
        let outside = world.write("outside/file", "private");
        world.python(
            &variant(fault.keys, is_faulty),
            &variant(fault.code, is_faulty).replace("OUTSIDE", &format!("{outside:?}")),
        );
        if !fault.case.is_empty() {
            world.case(&variant(fault.case, is_faulty));
        }
        let ran = world.line(&format!("test ../skill --json {}", fault.flags));
        let checks = ran.json()["checks"].take();
        let alarms =
            Vec::from_iter(checks.as_array().expect(&ran.stdout).iter().filter(|check| check["verdict"] != "PASS"));
        let verdicts = Vec::from_iter(
            alarms.iter().map(|it| format!("{} {}", it["verdict"].as_str().unwrap(), it["layer"].as_str().unwrap())),
        );
        assert_eq!(verdicts, Vec::from_iter(is_faulty.then_some(fault.verdict)), "{}", ran.stdout);
        assert_eq!(ran.status, i32::from(is_faulty && fault.verdict.starts_with("FAIL")));
        alarms.iter().for_each(|alarm| fault.says.iter().for_each(|part| assert_has(alarm, part)));
    }
}

macro_rules! faults {
    ($($name:ident { $($field:ident: $value:expr),* $(,)? })*) => {$(
        #[test]
        #[allow(clippy::needless_update)]
        fn $name() {
            check(Fault { $($field: $value,)* ..Fault::default() });
        }
    )*};
}

const FUZZ: &str = "--fuzz-input --cases 40";

faults! {
    an_unknown_key_in_the_manifest {
        keys: "«timeoutMS|timeoutMs»: 9000", code: "reply(1)", case: "input: {}",
        verdict: "FAIL manifest", says: &["skill.yaml:5", "Did you mean `timeoutMs`?"],
    }
    an_example_that_breaks_the_input_schema {
        keys: "inputSchema: {type: object, properties: {n: {type: integer}}}\nexamples: [{input: {n: «one|1»}}]",
        code: "reply(1)", case: "input: {}",
        verdict: "FAIL manifest", says: &["example 1", "the input does not fit its schema: /n"],
    }
    an_example_that_breaks_the_output_schema {
        keys: "outputSchema: {type: integer}\nexamples: [{input: {}, output: «one|1»}]", code: "reply(1)", case: "input: {}",
        verdict: "FAIL manifest", says: &["the result does not fit its schema"],
    }
    a_wrong_result {
        code: "reply({'sum': [0, «4|3»], 'more': True})", case: "{input: {}, expect: {output: {sum: [0, 3.0]}}}",
        verdict: "FAIL case", says: &["output/sum/1: expected 3.0, but got 4"],
    }
    a_result_in_place_of_an_error {
        code: "«reply(1)|print(json.dumps({'error': {'code': 'NOT_FOUND'}}))»", case: "expect: {error: NOT_FOUND}",
        verdict: "FAIL case", says: &["expected NOT_FOUND, but the call succeeded with 1"],
    }
    a_wrong_error {
        code: "print(json.dumps({'error': {'code': 'BUSY', 'message': 'try later', 'retryable': «False|True»}}))",
        case: "expect: {status: 502, error: {code: BUSY, message: later, retryable: true}}",
        verdict: "FAIL case", says: &["error/retryable: expected true, but got false"],
    }
    a_wrong_file {
        keys: "sandbox: {allowedWritePaths: [out.txt]}", code: "reply(write('out.txt', '«b|a»'))", case: "expect: {files: {out.txt: a}}",
        verdict: "FAIL case", says: &[r#"out.txt: expected \"a\", but got \"b\""#],
    }
    a_request_with_no_recording {
        keys: "sandbox: {allowedNetwork: [api.test]}",
        code: "import http.client\nsite = http.client.HTTPSConnection('api.test')\nsite.request('GET', '/«b|a»?y=2&x=1')\nreply(site.getresponse().status)",
        case: "{input: {}, http: [{request: {url: 'https://api.test/a?x=1&y=2'}, response: {body: {}}}]}",
        verdict: "FAIL case", says: &["there is no recording of GET https://api.test/b?y=2&x=1"],
    }
    a_swallowed_read {
        code: "«attempt(read, OUTSIDE)|pass»\nreply(1)", case: "input: {}",
        verdict: "FAIL sandbox", says: &["violation: the skill tried to read /", "outside/file, and carried on"],
    }
    a_swallowed_write_in_the_workspace {
        keys: "«|sandbox: {allowedWritePaths: [cache.txt]}»", code: "attempt(write, 'cache.txt')\nreply(1)", case: "input: {}",
        verdict: "FAIL sandbox", says: &["tried to write cache.txt"],
    }
    a_swallowed_command {
        keys: "«|sandbox: {allowedCommands: [uname]}»", code: "attempt(subprocess.check_output, ['/usr/bin/uname'])\nreply(1)", case: "input: {}",
        verdict: "FAIL sandbox", says: &["tried to run /usr/bin/uname"],
    }
    a_swallowed_look_up {
        keys: "«|sandbox: {allowedNetwork: [metrics.test]}»",
        code: "import socket\ntry: socket.gethostbyname('metrics.test')\nexcept OSError: pass\nreply(1)", case: "input: {}",
        verdict: "FAIL sandbox", says: &["tried to reach metrics.test"],
    }
    a_changing_result {
        keys: "«|sideEffects: [random]»", code: "reply({'id': os.urandom(8).hex()})", case: "input: {}",
        verdict: "FAIL sandbox", says: &["declares no side effects, but the same input gave another result: output/id"],
    }
    a_result_that_holds_the_time {
        keys: "«|sideEffects: [clock]»", code: "import time\nreply(int(time.time()))", case: "input: {}",
        verdict: "FAIL sandbox", says: &["the same input gave another result"],
    }
    a_crash_behind_a_fallback {
        keys: "fallback: {result: 1}", code: "reply(1 / 0)", case: "expect: {output: 1«|, fallback: true»}",
        verdict: "FAIL case", says: &["failed with EXECUTION_FAILED, and its fallback answered"],
    }
    a_crash_in_place_of_any_error {
        code: "«def|print(json.dumps({'error': {'code': 'NOT_FOUND'}}))»", case: "expect: {status: error}",
        verdict: "FAIL case", says: &["the skill crashed", "SyntaxError"],
    }
    a_result_in_place_of_null {
        code: "reply(«1|None»)", case: "expect: {output: null}", verdict: "FAIL case", says: &["expected null, but got 1"],
    }
    a_crash_after_a_failed_request_that_was_caught {
        keys: "sandbox: {allowedNetwork: [api.test]}\ninputSchema: {type: object, properties: {text: {type: string, maxLength: 4}}, required: [text], additionalProperties: false}",
        code: "import http.client\nsite = http.client.HTTPConnection('api.test')\nsite.request('GET', '/')\nsite.getresponse()\nreply(input['text'][«0|:1»])",
        flags: "--fuzz-input --cases 5", verdict: "FAIL fuzz", says: &["IndexError"],
    }
    memory_close_to_its_limit {
        keys: "memoryMb: «64|256»", code: "import time\nheld = b'x' * (50 << 20)\ntime.sleep(0.4)\nreply(1)", case: "input: {}",
        verdict: "WARN sandbox", says: &["close to `memoryMb`", "of its 64 MiB"],
    }
    a_crash_at_an_edge {
        keys: "inputSchema: {type: object, properties: {n: {type: integer, minimum: «0|1», maximum: 9}, note: {type: string}}, required: [n], additionalProperties: false}",
        code: "reply(1 / input['n'])", flags: FUZZ,
        verdict: "FAIL fuzz", says: &["a valid input crashes the skill", "ZeroDivisionError", r#""input":{"n":0}"#],
    }
    a_crash_on_text_that_is_not_ascii {
        keys: super::TEXT, code: "reply(len(input['text'].encode('«ascii|utf-8»')))", flags: FUZZ,
        verdict: "FAIL fuzz", says: &["UnicodeEncodeError"],
    }
    a_result_that_breaks_its_schema {
        keys: "inputSchema: {type: object, properties: {items: {type: array, items: {type: boolean}}}, required: [items], additionalProperties: false}\noutputSchema: {type: integer, maximum: «2|200»}",
        code: "reply(len(input['items']))", flags: FUZZ,
        verdict: "FAIL fuzz", says: &["breaks the contract", r#""input":{"items":[false,false,false]}"#],
    }
    a_hang {
        keys: "timeoutMs: «2500|15000»\ninputSchema: {type: object, properties: {waits: {const: true}}, required: [waits], additionalProperties: false}",
        code: "import time\ntime.sleep(«60|0»)\nreply(1)", flags: "--fuzz-input --cases 1",
        verdict: "FAIL fuzz", says: &["makes the skill hang"],
    }
    a_violation_that_only_some_inputs_reach {
        keys: "inputSchema: {type: object, properties: {mode: {enum: [a, b, c]}}, additionalProperties: false}",
        code: "if input.get('mode') == '«c|d»': attempt(read, OUTSIDE)\nreply(1)", flags: FUZZ,
        verdict: "FAIL sandbox", says: &["tried to read", r#""input":{"mode":"c"}"#],
    }
    a_misspelt_bound {
        keys: "inputSchema: {type: object, properties: {a: {type: string, «maxlength|maxLength»: 3}}, additionalProperties: false}", code: "reply(1)", flags: FUZZ,
        verdict: "FAIL fuzz", says: &["an invalid input was accepted: /a breaks `maxlength: 3`", "Did you mean `maxLength`?"],
    }
    a_bound_for_another_type {
        keys: "inputSchema: {type: object, properties: {a: {type: array, items: {type: 'null'}, «maxLength|maxItems»: 3}}, additionalProperties: false}", code: "reply(1)", flags: FUZZ,
        verdict: "FAIL fuzz", says: &["/properties/a/maxLength has no effect", "Did you mean `maxItems`?"],
    }
    a_misspelt_enum {
        keys: "inputSchema: {type: object, properties: {a: {type: string, «Enum|enum»: [x]}}, additionalProperties: false}", code: "reply(1)", flags: FUZZ,
        verdict: "FAIL fuzz", says: &["Did you mean `enum`?"],
    }
    a_misspelt_format {
        keys: "inputSchema: {type: object, properties: {a: {type: string, format: «emial|email»}}, additionalProperties: false}", code: "reply(1)", flags: FUZZ,
        verdict: "FAIL fuzz", says: &["Did you mean `format: email`?"],
    }
    a_type_that_its_draft_ignores {
        keys: "inputSchema: {«$schema: 'http://json-schema.org/draft-07/schema#', |»type: object, definitions: {any: {}}, properties: {a: {$ref: '#/definitions/any', type: integer}}, additionalProperties: false}",
        code: "reply(1)", flags: FUZZ,
        verdict: "FAIL fuzz", says: &["/properties/a/type has no effect", "ignores keywords beside `$ref`"],
    }
    unknown_fields {
        keys: "inputSchema: {type: object, properties: {a: {type: boolean}}«|, additionalProperties: false»}", code: "reply(1)", flags: FUZZ,
        verdict: "WARN fuzz", says: &["the input takes unknown fields"],
    }
    a_crash_on_deep_input {
        keys: "inputSchema: {type: object, properties: {tree: {}}, required: [tree], additionalProperties: false}",
        code: "sys.setrecursionlimit(«50|1000»)\ndef depth(tree): return 1 + max(map(depth, tree), default=0) if isinstance(tree, list) else 0\nreply(depth(input['tree']))",
        flags: "--fuzz-input --cases 400",
        verdict: "FAIL fuzz", says: &["RecursionError"],
    }
    a_rule_that_only_the_code_has {
        keys: super::TEXT, code: "print(json.dumps({'result': 1} if input['text'] else {'error': {'code': '«INVALID_INPUT|EMPTY_TEXT»'}}))", flags: FUZZ,
        verdict: "WARN fuzz", says: &["refuses an input that fits its schema", r#""input":{"text":""}"#],
    }
    no_retry_after_an_http_error {
        keys: "sandbox: {allowedNetwork: [api.test]}",
        code: "import http.client\nfor _ in range(«1|2»):\n    site = http.client.HTTPConnection('api.test')\n    site.request('GET', '/')\n    status = site.getresponse().status\nreply(status)",
        case: "- name: flaky\n  http: [{request: {url: 'http://api.test/'}, response: {}}]\n  steps:\n  - {action: inject-chaos, type: http-error, status: 502, times: 1}\n  - {action: invoke, expect: {output: 200}}",
        verdict: "FAIL scenario", says: &["step 2: output: expected 200, but got 502"],
    }
    a_crash_on_a_dropped_connection {
        keys: "sandbox: {allowedNetwork: [api.test]}",
        code: "import urllib.request\ntry: urllib.request.urlopen('https://api.test/')\nexcept «KeyError|OSError»: print(json.dumps({'error': {'code': 'UPSTREAM_DOWN'}}))",
        case: "- name: cut\n  steps:\n  - {action: inject-chaos, type: dropped-connection}\n  - {action: invoke, expect: {error: UPSTREAM_DOWN}}",
        verdict: "FAIL scenario", says: &[r#"expected \"UPSTREAM_DOWN\", but got \"EXECUTION_FAILED\""#],
    }
    no_time_limit_on_a_request {
        keys: "sandbox: {allowedNetwork: [api.test]}",
        code: "import urllib.request\ntry: reply(urllib.request.urlopen('http://api.test/', timeout=«None|0.05»).status)\nexcept OSError: print(json.dumps({'error': {'code': 'UPSTREAM_SLOW'}}))",
        case: "- name: slow\n  http: [{request: {url: 'http://api.test/*'}, response: {}}]\n  steps:\n  - {action: inject-chaos, type: network-latency, duration: «300ms|10s», jitter: 50}\n  - {action: invoke, expect: {status: error, error: UPSTREAM_SLOW}}",
        verdict: "FAIL scenario", says: &["expected UPSTREAM_SLOW, but the call succeeded with 200"],
    }
    more_memory_than_a_small_machine_has {
        code: "import time\nheld = b'x' * («60|1» << 20)\ntime.sleep(«5|0»)\nreply(1)",
        case: "- name: small\n  steps:\n  - {action: inject-chaos, type: memory-limit, memoryMb: 32}\n  - {action: invoke, expect: {status: 200}}",
        verdict: "FAIL scenario", says: &["RESOURCE_EXHAUSTED", "its 32 MiB"],
    }
}
