use super::mock::{Mock, response};
use super::servers::{OCI_LOGIN, TestRegistry, variables};
use super::*;

#[test]
fn credentials_come_from_dockers_settings_and_helpers() {
    let world = World::new();
    let address = TestRegistry::oci(&world);
    let host = address.publish_to.split('/').nth(2).unwrap();
    let helper = format!(
        "#!/bin/sh\n[ \"$1 $(cat)\" = 'get {host}' ] && echo '{}'\n",
        json!({ "Username": "ann", "Secret": "secret" })
    );
    world.write_program("outside/docker-credential-vault", &helper);
    world.write_program(
        "outside/docker-credential-empty",
        "#!/bin/sh\necho credentials not found in keychain; exit 1\n",
    );
    let env = variables(&[("PATH", &format!("{}:{}", world.path("outside"), search_path()))]);
    let with = |config: Value| {
        world.write("home/.docker/config.json", config.to_string());
        open(&world, &address.publish_to, &env).versions("count")
    };
    with(json!({ "auths": { format!("https://{host}/v1/"): { "auth": OCI_LOGIN } }, "credsStore": "empty" })).unwrap();
    with(json!({ "credsStore": "vault" })).unwrap();
    with(json!({ "credsStore": "absent", "credHelpers": { host: "vault" } })).unwrap();
    refused(with(json!({ "credsStore": "absent" })), "UNAUTHENTICATED", "`docker-credential-absent` failed");
    refused(with(json!({ "auths": { "other.test": { "auth": OCI_LOGIN } } })), "UNAUTHENTICATED", "docker login");
    refused(with(json!({ "auths": { host: { "username": "ann", "password": "wrong" } } })), "UNAUTHENTICATED", "401");
}

#[test]
fn a_registry_may_ask_for_a_token() {
    let world = World::new();
    world.sh("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=tests -keyout key.pem -out cert.pem");
    let token = |actions: Value| {
        let header =
            json!({ "alg": "RS256", "x5c": [world.sh("openssl x509 -in cert.pem -outform der | base64 -w0")] });
        let access = json!([{ "type": "repository", "name": "team/skills/count", "actions": actions }]);
        let claims = json!({ "iss": "tests", "aud": "the registry", "exp": 9_999_999_999_u64, "access": access });
        let token = world.sh(&format!(
            "encode() {{ basenc --base64url -w0 | tr -d =; }}
            signed=$(printf %s '{header}' | encode).$(printf %s '{claims}' | encode)
            printf %s.%s $signed $(printf %s $signed | openssl dgst -sha256 -sign key.pem | encode)"
        ));
        response(200, "", json!({ "token": token }).to_string())
    };
    let (reader, writer) = (token(json!(["pull"])), token(json!(["pull", "push"])));
    let issuer = Mock::start(move |path, head| {
        let may_push = head.contains(OCI_LOGIN) && path.contains("count%3Apull%2Cpush&service=the+registry");
        if may_push { writer.clone() } else { reader.clone() }
    });
    let bundle = world.path("work/cert.pem");
    let auth = json!({ "realm": issuer.url(), "service": "the registry", "issuer": "tests", "rootcertbundle": bundle });
    let server = TestRegistry::oci_with(&world, &json!({ "token": auth }));
    let sample = Sample::new(&world, "count@1.0.0", "one").with("trivy.json", "[1234]");
    let anonymous = open(&world, &server.install_from, &[]);
    refused(sample.publish(&anonymous), "UNAUTHENTICATED", "docker login");
    sample.publish(&open(&world, &server.publish_to, &server.env)).unwrap();
    assert_eq!(sample.download(&world, &anonymous).unwrap(), sample.contents());

    world.sh(&format!(
        "echo -n [4321] > $(echo ../oci/data/docker/registry/v2/blobs/sha256/*/{}/data)",
        sha256("[1234]")
    ));
    refused(sample.download(&world, &anonymous), "SIGNATURE_INVALID", "`trivy.json` does not match");
}

#[test]
fn tags_come_in_pages_and_not_all_are_ours() {
    let mock = Mock::start(|path, _| match path {
        "/v2/count/tags/list" => {
            response(200, "Link: </v2/count/tags/list?last=a>; rel=\"next\"\r\n", r#"{"tags":["2.0.0_b","latest"]}"#)
        }
        "/v2/count/tags/list?last=a" => response(200, "", r#"{"tags":["1.0.0"]}"#),
        "/v2/count/manifests/1.0.0" => response(200, "", r#"{"schemaVersion":2,"layers":[]}"#),
        _ => response(200, "Link: <list>; rel=\"next\"\r\n", r#"{"tags":null}"#),
    });
    let world = World::new();
    let registry = open(&world, &format!("oci://{}", mock.host), &[]);
    assert_eq!(versions(&registry, "count"), ["1.0.0", "2.0.0+b"]);
    refused(registry.versions("endless"), "INVALID_MANIFEST", "has no end");
    refused(Sample::new(&world, "count@1.0.0", "").publish(&registry), "INVALID_MANIFEST", "something other than");
}

#[test]
fn a_repository_that_only_a_push_may_know_of_has_no_versions() {
    let issuer = Mock::start(|path, head| {
        let may_push = head.contains(OCI_LOGIN) && path.contains("pull%2Cpush");
        response(200, "", json!({ "token": if may_push { "pusher" } else { "nobody" } }).to_string())
    });
    let challenge = format!("WWW-Authenticate: Bearer realm=\"{}\"\r\n", issuer.url());
    let mock = Mock::start(move |_, head| response(if head.contains("pusher") { 404 } else { 401 }, &challenge, ""));
    let (world, address) = (World::new(), format!("oci://{}", mock.host));
    refused(open(&world, &address, &[]).versions("count"), "UNAUTHENTICATED", "docker login");
    world.write("home/.docker/config.json", json!({ "auths": { &mock.host: { "auth": OCI_LOGIN } } }).to_string());
    assert_eq!(versions(&open(&world, &address, &[]), "count"), [""; 0]);
}
