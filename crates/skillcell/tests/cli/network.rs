//! Granted hosts are reached by unmodified clients, and nothing else is.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpListener;
use std::process::Stdio;
use std::time::Duration;

use crate::internet::{FAR_ADDRESS, Internet, granting};
use crate::server::Server;
use crate::support::*;

/// The skill is refused by name with no connection made, and then answers `expected` once it is granted.
#[track_caller]
fn works_only_when_granted(internet: &Internet<'_>, server: &str, expected: Value) {
    let before = internet.seen("connection").len();
    for flags in ["", "--allow-net other.test:{http}"] {
        let denied = internet.run(flags);
        assert_has(denied.message(3, "NETWORK_DENIED"), "api.test");
        assert_eq!(denied.violations(), ["network api.test"]);
    }
    assert_eq!(internet.seen("connection").len(), before);
    assert_eq!(internet.run(&granting("api.test", server)).clean(), expected);
    assert!(internet.seen("connection").len() > before);
}

#[test]
fn nodes_fetch_works() {
    let world = World::new();
    let internet = world.internet();
    for server in ["http", "https"] {
        let code = format!("console.log(await (await fetch('{server}://api.test:{{{server}}}/hello')).text())");
        world.skill("", "index.mjs", &internet.fill(&code));
        works_only_when_granted(&internet, server, json!("hello"));
    }
}

#[test]
fn pythons_urllib_and_requests_work() {
    let world = World::new();
    let internet = world.internet();
    for code in ["reply(fetch(URL))", "import requests\nreply(requests.get(URL).json())"] {
        internet.python("", &format!("URL = 'https://api.test:{{https}}/hello'\n{code}"));
        works_only_when_granted(&internet, "https", json!("hello"));
    }
}

#[test]
fn curl_wget_and_git_work() {
    let world = World::new();
    let internet = world.internet();
    world.sh("git init -q .; git commit -q --allow-empty -m 7; git clone -q --bare . ../internet/r.git
        git -C ../internet/r.git update-server-info");
    for (code, expected) in [
        ("curl -sS https://api.test:{https}/hello", json!("hello")),
        ("wget -nv --no-hsts -O- https://api.test:{https}/hello", json!("hello")),
        ("git clone -q https://api.test:{https}/r.git /tmp/r && git -C /tmp/r log --format=%s", json!(7)),
    ] {
        world.shell("sandbox: {allowedCommands: [curl, git, wget]}", &internet.fill(code));
        works_only_when_granted(&internet, "https", expected);
    }
}

#[test]
fn a_mail_client_works() {
    let world = World::new();
    let internet = world.internet();
    internet.python(
        "",
        "import smtplib\nwith smtplib.SMTP('api.test', {mail}) as mail: reply(mail.sendmail('a@a', 'b@b', 'Hi'))",
    );
    works_only_when_granted(&internet, "mail", json!({}));
    assert_eq!(internet.seen("mail")[0]["text"], "Hi\r\n");
}

#[test]
fn a_redis_client_works() {
    let world = World::new();
    let internet = world.internet();
    let mut redis = world.host_command("timeout");
    redis.args("120 redis-server --port 0 --unixsocket redis.sock".split(' ')).current_dir(world.path("internet"));
    let mut redis = redis.stdout(Stdio::null()).spawn().unwrap();
    eventually("Redis starts", || world.has("internet/redis.sock"));
    world.shell(
        "sandbox: {allowedCommands: [redis-cli]}",
        &internet.fill("redis-cli -h api.test -p {redis} incrby n 5"),
    );
    works_only_when_granted(&internet, "redis", json!(5));
    world.sh("redis-cli -s ../internet/redis.sock shutdown nosave");
    redis.wait().unwrap();
}

#[test]
fn a_granted_local_port_is_the_hosts_and_the_others_stay_the_cells() {
    let world = World::new();
    let internet = world.internet();
    for (grant, host) in [("localhost", "localhost"), ("localhost", "127.0.0.1"), ("127.0.0.1", "localhost")] {
        let code = format!("own = socket.create_server(('127.0.0.1', {{https}}))
socket.create_connection(('127.0.0.1', {{https}})).send(b'own')
reply([fetch('http://{host}:{{http}}/hello'), own.accept()[0].recv(9).decode(), attempt(socket.create_connection, ('127.0.0.1', {{mail}}))])");
        let ran = internet.python("", &code).run(&format!("--allow-net {grant}:{{http}}"));
        assert_eq!(ran.clean(), json!(["hello", "own", "ECONNREFUSED"]));
    }
    assert!(internet.seen("connection").iter().all(|seen| seen["server"] == "http"));

    let denied = internet.python("", "fetch('http://localhost:{http}/hello')").run("").error(3, "NETWORK_DENIED");
    assert_has(&denied["hint"], &internet.fill("--allow-net localhost:{http}"));
    assert_eq!(internet.seen("connection").len(), 3);
}

#[test]
fn a_redirect_leads_only_to_granted_hosts_and_ports() {
    let world = World::new();
    let internet = world.internet();
    let grant = granting("api.test", "http");
    for (to, target) in [("other.test:{https}", "other.test"), ("api.test:{https}", "api.test:{https}")] {
        internet.python("", &format!("reply(fetch('http://api.test:{{http}}/redirect?to=https://{to}/hello'))"));
        let error = internet.run(&grant).error(3, "NETWORK_DENIED");
        assert_has(&error["hint"], &internet.fill(&format!("--allow-net {target}")));
        assert!(internet.seen("connection").iter().all(|seen| seen["server"] == "http"));
    }
    assert_eq!(internet.run(&format!("{grant} {}", granting("api.test", "https"))).clean(), "hello");
}

#[test]
fn a_wildcard_grants_the_names_below_it() {
    let world = World::new();
    let internet = world.internet();
    let code = "def reaches(host):
    try: return fetch(f'http://{host}:{http}/hello') == 'hello'
    except OSError: return False
reply([host for host in 'a.wild.test A.B.Wild.Test. wild.test notwild.test a.wild.test.other.test'.split() if reaches(host)])";
    let ran = internet.python("", code).run(&granting("*.wild.test", "http"));
    assert_eq!(ran.result(), json!(["a.wild.test", "A.B.Wild.Test."]));
    assert_eq!(ran.violations(), ["network wild.test", "network notwild.test", "network a.wild.test.other.test"]);
    assert_eq!(internet.seen("connection").len(), 2);
}

#[test]
fn a_name_that_leads_to_a_local_address_needs_that_address_too() {
    let world = World::new();
    let internet = world.internet();
    internet.python("", "reply(fetch('http://api.test:{http}/hello'))");
    for flags in ["api.test:{http}", "*:{http}", "*.test:{http} --allow-net localhost:{https}"] {
        let ran = internet.run(&format!("--allow-net {flags}"));
        let error = ran.error(3, "NETWORK_DENIED");
        assert_has(&error["message"], &internet.fill("api.test:{http}, since it is at a local or private address"));
        assert_has(&error["hint"], &internet.fill("--allow-net 127.0.0.1:{http}"));
    }
    internet
        .python("", "reply(fetch('http://127.0.0.1:{http}/hello'))")
        .run("--allow-net *:{http}")
        .error(3, "NETWORK_DENIED");
    assert_eq!(internet.seen("connection").len(), 0);
}

#[test]
fn a_connection_to_one_host_cannot_ask_for_another() {
    let world = World::new();
    let internet = world.internet();
    let tls = "import ssl
ssl.create_default_context().wrap_socket(socket.create_connection(('api.test', {https})), server_hostname='other.test')
reply('reached')";
    let second_request = "import http.client
web = http.client.HTTPConnection('api.test', {http})
web.request('POST', '/digest', iter([b'GET / HTTP/1.1\\r\\nHost: body.test\\r\\n\\r\\n'] * 3)); web.getresponse().read()
web.request('GET', '/hello', headers={'Host': 'other.test'}); web.getresponse()
reply('reached')";
    for (code, server) in [(tls, "https"), (second_request, "http")] {
        let grant = granting("api.test", server);
        assert_has(internet.python("", code).run(&grant).message(3, "NETWORK_DENIED"), "other.test");
        assert!(internet.seen("request").iter().all(|seen| seen["path"] == "/digest"));
        assert_eq!(internet.run(&format!("{grant} {}", granting("other.test", server))).clean(), "reached");
    }
}

#[test]
fn no_datagram_leaves_and_names_get_no_real_answer() {
    let world = World::new();
    let internet = world.internet();
    let code = "udp = socket.socket(type=socket.SOCK_DGRAM)
for host in ['127.0.0.1', 'api.test']: attempt(udp.sendto, b'from the cell', (host, {udp}))
reply(socket.gethostbyname('api.test'))";
    let address = internet.python("", code).run(&granting("api.test", "udp")).clean();
    assert_has(address, "127.77.");
    let control = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    control.send_to(b"control", internet.fill("127.0.0.1:{udp}")).unwrap();
    eventually("the control arrives", || !internet.seen("datagram").is_empty());
    assert_eq!(internet.seen("datagram")[0]["text"], "control");
}

#[test]
fn data_arrives_whole_in_any_protocol() {
    let world = World::new();
    let internet = world.internet();
    let code = "import hashlib, random, threading
data = random.Random(1).randbytes(20_000_000)
def echoed(data):
    line = socket.create_connection(('api.test', {echo}))
    threading.Thread(target=lambda: (line.sendall(data), line.shutdown(socket.SHUT_WR))).start()
    return line.makefile('rb').read() == data
def answered(word):
    line = socket.create_connection(('api.test', {echo}), 10); line.send(word)
    return line.recv(99) == word
def posted(body):
    return urllib.request.urlopen('http://api.test:{http}/digest', body).read().decode() == hashlib.sha256(data).hexdigest()
many = [socket.create_connection(('api.test', {echo})) for _ in range(100)]
reply([echoed(data), answered(b'hello'), answered(b'GET key\\r\\n'), posted(data), posted(iter([data[:5], data[5:]])),
    all(line.send(b'x') and line.recv(1) for line in many)])";
    let flags = format!("--timeout 2m {} {}", granting("api.test", "echo"), granting("api.test", "http"));
    assert_eq!(internet.python("", code).run(&flags).clean(), json!(vec![true; 6]));
}

#[test]
fn what_was_sent_just_before_the_end_arrives_and_then_the_connection_closes() {
    let world = World::new();
    let internet = world.internet();
    let code = "line = socket.create_connection(('api.test', {sink})); line.sendall(bytes(2_000_000)); reply(0); sys.stdout.flush(); os._exit(0)";
    internet.python("", code).run(&granting("api.test", "sink")).clean();
    eventually("it closes", || !internet.seen("closed").is_empty());
    assert_eq!(internet.seen("closed")[0]["count"], 2_000_000);
}

#[test]
fn a_granted_host_that_is_down_is_not_called_a_refusal() {
    let world = World::new();
    let internet = world.internet();
    internet.python("", "reply([socket.socket().connect_ex(('localhost', port)) for port in [{closed}, {echo}]])");
    assert_eq!(internet.run("--allow-net localhost:{closed},localhost:{echo}").clean(), json!([111, 0]));
    world.skill("", "index.mjs", &internet.fill("await fetch('http://api.test:{closed}/')"));
    for _ in 0..5 {
        let ran = internet.run(&granting("api.test", "closed"));
        assert_has(
            &ran.error(2, "EXECUTION_FAILED")["hint"],
            &internet.fill("cannot reach api.test:{closed}: Connection refused"),
        );
        assert_has(&ran.stderr, "fetch failed");
        assert_eq!(ran.violations(), [""; 0]);
    }
}

#[test]
fn the_hosts_proxy_and_authority_are_used_and_stay_outside() {
    let world = World::new();
    let internet = world.internet();
    let run = |flags: &str| {
        let proxy = internet.fill("http://ann:hidden@127.0.0.1:{proxy}");
        let mut command = internet.command(&format!("--allow-net far.test,far.test:25,far.test:22 {flags}"));
        let exempt = internet.fill("other.test, far.test:8443, *.api.test:{http}");
        finish(command.env("HTTPS_PROXY", &proxy).env("http_proxy", &proxy).env("NO_PROXY", exempt))
    };
    let far = format!("--allow-net {FAR_ADDRESS},{FAR_ADDRESS}:25,{FAR_ADDRESS}:22");
    let code = "import smtplib
reply([fetch('https://far.test/hello'), fetch('http://far.test/hello'), smtplib.SMTP('far.test', 25).noop()[0],
    fetch('http://api.test:{http}/hello'), 'hidden' in str(os.environ)])";
    internet.python("", code);
    assert_has(run("").message(3, "NETWORK_DENIED"), "far.test:443");
    assert_eq!(internet.seen("connection").len(), 0);
    assert_eq!(
        run(&format!("{far} {}", granting("api.test", "http"))).clean(),
        json!(["hello", "hello", 250, "hello", false])
    );
    let tunnel = |to: &str| json!({ "kind": "tunnel", "to": to, "login": "Basic YW5uOmhpZGRlbg==" });
    assert_eq!(internet.seen("tunnel"), [tunnel("far.test:443"), tunnel("far.test:25")]);
    let routes = internet.seen("request").into_iter().map(|seen| json!([seen["server"], seen["path"]]));
    assert_eq!(
        routes.collect::<Value>(),
        json!([["https", "/hello"], ["proxy", "http://far.test/hello"], ["http", "/hello"]])
    );

    internet.python("", &format!("import smtplib; smtplib.SMTP('{FAR_ADDRESS}', 22)"));
    let ran = run(&far);
    assert_has(&ran.error(2, "EXECUTION_FAILED")["hint"], "answered 403");
    assert!(!ran.stdout.contains("hidden") && !ran.stderr.contains("hidden"));
}

#[test]
fn declared_hosts_need_approval_and_are_a_side_effect() {
    let world = World::new();
    let internet = world.internet();
    internet.python("sandbox: {allowedNetwork: ['LocalHost:{http}']}", "reply(fetch('http://localhost:{http}/hello'))");
    assert_has(internet.run("").message(3, "PERMISSION_DENIED"), &internet.fill("reach localhost:{http}"));
    assert_eq!(internet.seen("connection").len(), 0);
    for flags in ["--yes", "--allow-net localhost:{http}"] {
        assert_eq!(internet.run(flags).clean(), "hello");
    }
    assert_eq!(world.cli(&["inspect", "../skill", "--json"]).json()["contract"]["sideEffects"], json!(["network"]));
    for (keys, cause) in [
        ("sideEffects: false\nsandbox: {allowedNetwork: [a.test]}", "asks to reach the network"),
        ("cacheTtlMs: 5\nsandbox: {allowedNetwork: [a.test]}", "side effects"),
        ("sandbox: {allowedNetwork: ['https://a.test/v1']}", "no scheme, user, path"),
        ("sandbox: {allowedNetwork: ['a*.test']}", "`*` stands only for"),
    ] {
        assert_has(world.python(keys, "").run(&[]).message(1, "INVALID_MANIFEST"), cause);
    }
}

#[test]
fn a_servers_calls_follow_the_grants_and_leave_no_connection_behind() {
    let world = World::new();
    let internet = world.internet();
    let code = "earlier = [line for line in attempt(read, '/proc/net/tcp').splitlines()[1:] if line.split()[3] == '01']
line = socket.create_connection(('localhost', {echo})); line.send(b'hi')
reply([line.recv(2).decode(), earlier])";
    internet.python("", code);
    let server = Server::start(internet.connect(&mut world.serve_command(&["../skill"])));
    let call = || server.owner().invoke("sample", &json!({}));
    let change = |command| {
        assert_eq!(world.cli(&[command, "../skill", "--allow-net", &internet.fill("localhost:{echo}")]).status, 0)
    };
    assert_has(&call().json(403)["error"]["hint"], "skillcell grant");
    change("grant");
    for count in 1..=4 {
        assert_eq!(call().result(), json!(["hi", []]));
        eventually("it closes", || internet.seen("closed").len() == count);
    }
    assert_eq!(call().json(200)["meta"]["warm"], true);
    change("revoke");
    assert_eq!(call().json(403)["error"]["code"], "NETWORK_DENIED");
    assert_eq!(internet.seen("connection").len(), 5);
}

#[test]
fn a_reused_process_keeps_its_connection_and_sends_only_during_calls() {
    let (world, listener) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap();
    let code = format!(
        "import socket, threading
line = None
def invoke(input, context):
    global line
    if line: return 'kept'
    line = socket.create_connection(('127.0.0.1', {}))
    threading.Thread(target=lambda: line.send(line.recv(1))).start()
    return 'opened'",
        address.port()
    );
    world.skill("protocol: handler\nreuse: true", "main.py", &code);
    let server = world.serve(&["../skill", "--allow-net", &address.to_string()]);
    assert_eq!(server.owner().invoke("sample", &json!({})).result(), "opened");
    let (mut line, mut echo) = (listener.accept().unwrap().0, [0]);
    std::thread::sleep(Duration::from_millis(1100));
    line.write_all(b"x").unwrap();
    line.set_read_timeout(Some(Duration::from_millis(500))).unwrap();
    assert_eq!(line.read(&mut echo).unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(server.owner().invoke("sample", &json!({})).result(), "kept");
    line.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    assert_eq!((line.read(&mut echo).unwrap(), &echo), (1, b"x"));
}

#[test]
fn hosts_are_reached_where_the_supervisor_makes_the_cells_connections() {
    let world = World::new();
    let internet = world.internet();
    internet.python("", "reply([fetch('https://api.test:{https}/hello'), fetch('https://localhost:{https}/hello')])");
    let (variable, older) = crate::isolation::older_landlock(&world);
    let mut command = internet.command(&granting("api.test", "https"));
    assert_eq!(finish(command.env(variable, format!("{older} libnss_wrapper.so"))).clean(), json!(["hello", "hello"]));
}

#[test]
fn a_server_keeps_no_descriptor_or_thread_of_finished_connections() {
    let world = World::new();
    let internet = world.internet();
    let code = "lines = [socket.create_connection(('api.test', {echo})) for _ in range(20)]
reply(all(line.send(b'x') and line.recv(1) for line in lines))";
    internet.python("warm: false\nsandbox: {allowedNetwork: ['api.test:{echo}', '127.0.0.1:{echo}']}", code);
    world.cli(&["grant", "../skill", "--yes"]);
    let server = Server::start(internet.connect(&mut world.serve_command(&["../skill"])));
    let count = |part| std::fs::read_dir(format!("/proc/{}/{part}", server.child.id())).unwrap().count();
    let before = (count("fd"), count("task"));
    (0..20).for_each(|_| assert_eq!(server.owner().invoke("sample", &json!({})).result(), true));
    eventually("they are gone", || count("fd") < before.0 + 15 && count("task") < before.1 + 15);
}
