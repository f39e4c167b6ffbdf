//! A part of `registries::every_kind::a_bucket`, which shares its server since one takes 15 seconds to start.

use super::*;
use crate::registries::servers::{Port, variables};

pub fn replicas_share_callers_files(env: &[(String, String)]) {
    let world = World::new();
    let code = "text = read(input['file']).upper()
write(input.get('out', '/tmp/scratch.txt'), text)
reply({'text': text} if 'out' in input else {'made': '/tmp/scratch.txt'})";
    let output = "outputSchema: {type: object, properties: {made: {type: string, format: path}}}";
    world.python(&format!("{PATHS}\n{output}"), code);
    let (token, other) = (world.token(&["ann"]), world.token(&["bob"]));
    let arguments = ["../skill", "--files", "s3://bucket/team/files", "--quota", "1KiB"];
    let gateways = ["a", "b"].map(|name| world.replica(name, &arguments, env));
    let [a, b] = gateways.each_ref().map(|gateway| gateway.client(&token));
    let paths = |client: &Client| {
        let listed = client.get("/v1/files").json(200);
        Vec::from_iter(listed["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap().to_owned()))
    };

    let (name, url) = ("in/a b+&<é>!.txt", "/v1/files/in/a%20b+%26%3C%C3%A9%3E!.txt");
    assert_eq!(a.send("PUT", url, "one").status, 201);
    assert_eq!(paths(&b), [name]);
    assert_eq!(b.invoke("sample", &json!({ "file": name, "out": "in/out.txt" })).result()["text"], "ONE");
    assert_eq!(a.get("/v1/files/in/out.txt").text(), "ONE");
    assert_eq!(a.send("PUT", url, "two").status, 200);
    let call = |client: &Client| client.with("Idempotency-Key", "key").invoke("sample", &json!({ "file": name }));
    let made = call(&b).result()["made"].as_str().unwrap().to_owned();
    assert_eq!(a.get(&format!("/v1/files/{made}")).text(), "TWO");
    assert_eq!(paths(&gateways[1].client(&other)), [""; 0]);
    gateways[1].client(&other).get(url).message(404, "NOT_FOUND");

    assert_has(gateways[0].owner().send("PUT", "/v1/files/own", "x").text(), "own");
    assert_eq!(gateways[1].owner().get("/v1/files/own").text(), "x");
    assert_eq!(a.send("PUT", "/v1/files/large", [0; 600]).status, 201);
    b.send("PUT", "/v1/files/more", [0; 600]).message(507, "RESOURCE_EXHAUSTED");
    assert_has(b.send("PUT", "/v1/files/large/below", "").message(400, "INVALID_INPUT"), "in the way");
    assert_eq!(a.send("DELETE", "/v1/files/in", "").status, 204);
    b.get(url).message(404, "NOT_FOUND");
    b.send("DELETE", url, "").message(404, "NOT_FOUND");
    // A copy of what was deleted is not stored again.
    b.invoke("sample", &json!({ "file": made, "out": "last.txt" })).result();
    assert_eq!(paths(&a), ["large", "last.txt", &made]);

    let endpoint = world.write(
        "routes.yaml",
        format!("version: 1\nskills: {{sample: {{1.0.0: {{weight: 1, endpoint: '{}'}}}}}}", gateways[1].url("")),
    );
    let front = world.replica("c", &[&arguments[..], &["--routes", &endpoint]].concat(), env);
    assert_eq!(front.client(&token).invoke("sample", &json!({ "file": "last.txt", "out": "far.txt" })).status, 200);
    assert_eq!(front.client(&token).get("/v1/files/far.txt").text(), "TWO");

    let closed = Port::reserve();
    let nowhere = variables(&[("AWS_ENDPOINT_URL", &format!("http://127.0.0.1:{}", closed.number))]);
    let cut_off = world.replica("d", &arguments, &nowhere);
    let client = cut_off.client(&token);
    for refused in [client.send("PUT", url, "x"), client.get(url), call(&client)] {
        assert_has(retryable(&refused), "cannot use the bucket");
    }
}
