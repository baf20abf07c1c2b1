use std::io::ErrorKind;
use std::net::TcpListener;
use std::process::Command;

/// The foreign name resolves to the test's own listener, so a broken guard reaches only that.
const CONNECT_BY_A_FOREIGN_NAME: &str = r#"
    import "./scripts/loopback.js";
    const lookup = (_name, _options, found) => found(null, [{ address: "127.0.0.1", family: 4 }]);
    const options = { host: "outside.test", port: Number(process.argv[1]), lookup };
    const ways = { net: "connect", tls: "connect", http: "get", https: "get" };
    for (const [module, open] of Object.entries(ways)) {
        try {
            (await import(`node:${module}`))[open](options).on("error", (e) => console.log(e.message));
        } catch (error) {
            console.log(error.message);
        }
    }
    setImmediate(() => process.exit());
"#;

#[test]
#[ignore = "needs npm ci in interop/"]
fn the_scripts_connect_to_loopback_only() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    let output = Command::new("node")
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["--input-type=module", "--eval", CONNECT_BY_A_FOREIGN_NAME, &port])
        .output()
        .unwrap();
    let refusal = "refused to connect to outside.test: only loopback is allowed\n";
    assert_eq!(str::from_utf8(&output.stdout).unwrap(), refusal.repeat(4), "{output:?}");
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
