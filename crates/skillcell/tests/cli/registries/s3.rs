//! Mostly parts of `every_kind::a_bucket`, which share its server since one takes 15 seconds to start.

use super::mock::{Mock, response};
use super::servers::{TestRegistry, variables};
use super::*;

pub fn keys_are_found_and_checked(world: &World, server: &TestRegistry) {
    let (endpoint, sample) = (&server.env[..1], Sample::new(world, "keyed@1.0.0", "one"));
    let (private, public) = (server.publish_to.as_str(), "s3://bucket/public/a b+c");
    let with = |address: &str, more: &[(&str, &str)]| open(world, address, &[endpoint, &variables(more)].concat());
    let owner = open(world, public, &server.env);
    sample.publish(&owner).unwrap();
    assert_eq!(sample.download(world, &with(public, &[])).unwrap(), sample.contents());
    refused(
        Sample::new(world, "count@2.0.0", "").publish(&with(public, &[])),
        "PERMISSION_DENIED",
        "AWS_ACCESS_KEY_ID",
    );
    refused(with(private, &[]).versions("count"), "PERMISSION_DENIED", "AccessDenied");
    let wrong = [("AWS_ACCESS_KEY_ID", "the-key"), ("AWS_SECRET_ACCESS_KEY", "wrong")];
    let error = refused(with(private, &wrong).versions("count"), "UNAUTHENTICATED", "SignatureDoesNotMatch");
    assert!(!error.message.contains("the-key"));
    refused(with(private, &wrong[..1]).versions("count"), "UNAUTHENTICATED", "only one of");
    refused(open(world, "s3://absent", &server.env).versions("count"), "SERVICE_UNAVAILABLE", "no such bucket");

    let keys = "[default]\r\naws_access_key_id=no\r\n[team] # ours\r\n; a note\r\naws_access_key_id = the-key\r\n\
        aws_secret_access_key = the/secret+key\r\n";
    world.write("home/.aws/credentials", keys);
    world.write("home/.aws/config", "[profile team]\nregion = eu-west-1\n[profile odd]\nregion = a b\n");
    assert_eq!(sample.publish(&with(private, &[("AWS_PROFILE", "team")])).unwrap(), Published::New);
    refused(with(private, &[("AWS_PROFILE", "odd")]).versions("count"), "INVALID_INPUT", "not an AWS region");
    refused(with(private, &[("AWS_PROFILE", "typo")]).versions("count"), "INVALID_INPUT", "no AWS profile `typo`");
}

pub fn a_publish_that_was_cut_short_is_finished(world: &World, server: &TestRegistry) {
    let (owner, sample) = (open(world, &server.publish_to, &server.env), Sample::new(world, "cut@1.0.0", "one"));
    sample.publish(&owner).unwrap();
    let remove = |file: &str| {
        let curl = "curl -fsS -X DELETE --aws-sigv4 aws:amz:us-east-1:s3 -u the-key:the/secret+key";
        let url = format!("{}/bucket/team/registry/skills/cut/{file}", server.env[0].1);
        world.sh(&format!("{curl} -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' {url}"));
    };
    for (lost, outcome) in
        [(&["index.json"][..], Published::Already), (&["index.json", "1.0.0/manifest.json"], Published::New)]
    {
        lost.iter().copied().for_each(remove);
        assert_eq!(versions(&owner, "cut"), [""; 0]);
        refused(Sample::new(world, "cut@1.0.0", "two").publish(&owner), "INVALID_INPUT", "with other content");
        assert_eq!(Sample::new(world, "cut@1.0.0", "one").publish(&owner).unwrap(), outcome);
        assert_eq!(versions(&owner, "cut"), ["1.0.0"]);
        assert_eq!(sample.download(world, &owner).unwrap(), sample.contents());
    }
}

#[test]
fn a_request_that_timed_out_is_made_again() {
    let mut answers = [(400, "<Error><Code>RequestTimeout</Code></Error>"), (404, "")].into_iter().cycle();
    let mock = Mock::start(move |_, _| answers.next().map(|(status, body)| response(status, "", body)).unwrap());
    let registry = open(&World::new(), "s3://bucket", &variables(&[("AWS_ENDPOINT_URL", &mock.url())]));
    assert_eq!(versions(&registry, "count"), [""; 0]);
}
