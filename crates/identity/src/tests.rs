//! The service as the doors use it: here without a cluster.

mod cluster;

use std::net::Ipv4Addr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use covey_model::{Principal, Timing};
use http::{HeaderMap, header};
use tempfile::TempDir;

use crate::{AdminAccount, AuthError, Caller, Identity, IdentityError, Intent, Stay};

const CALLER: Caller = Caller { address: std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), tls: false };

async fn open(data: &TempDir) -> Result<Identity, IdentityError> {
    Identity::open(data.path(), Timing::default(), None, &[]).await
}

async fn founded(data: &TempDir) -> Identity {
    let identity = open(data).await.unwrap();
    assert!(identity.ensure_admin(Some("open sesame")).await.unwrap() == AdminAccount::Created);
    identity
}

fn authorization(value: &str) -> HeaderMap {
    HeaderMap::from_iter([(header::AUTHORIZATION, value.parse().unwrap())])
}

fn basic(user: &str, password: &str) -> HeaderMap {
    authorization(&format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))
}

async fn session(identity: &Identity, password: &str) -> HeaderMap {
    let set_cookie = identity.login("admin", password, Stay::Brief, CALLER).await.unwrap();
    let pair = set_cookie.to_str().unwrap().split(';').next().unwrap();
    HeaderMap::from_iter([(header::COOKIE, pair.parse().unwrap())])
}

async fn who(identity: &Identity, headers: &HeaderMap) -> Result<Principal, AuthError> {
    identity.authenticate(headers, Intent::Change, CALLER).await
}

#[tokio::test]
async fn a_generated_password_is_told_once_and_survives_a_restart() {
    let data = TempDir::new().unwrap();
    let AdminAccount::Generated(password) = open(&data).await.unwrap().ensure_admin(None).await.unwrap()
    else {
        panic!("no password was generated");
    };
    assert!(!std::fs::read_to_string(data.path().join("accounts.json")).unwrap().contains(&password));

    let identity = open(&data).await.unwrap();
    assert!(identity.ensure_admin(Some("another")).await.unwrap() == AdminAccount::Unchanged);
    assert_eq!(who(&identity, &basic("admin", &password)).await, Ok(Principal::admin()));
    assert_eq!(who(&identity, &basic(r"LAPTOP\admin", &password)).await, Ok(Principal::admin()));
    assert_eq!(who(&identity, &basic("admin", "another")).await, Err(AuthError::Wrong));
    assert_eq!(who(&identity, &HeaderMap::new()).await, Err(AuthError::Missing));
}

#[tokio::test]
async fn the_local_secret_belongs_to_one_process() {
    let data = TempDir::new().unwrap();
    let (first, second) = (open(&data).await.unwrap(), open(&data).await.unwrap());
    let bearer = authorization(&format!("Bearer {}", first.local_secret()));
    assert_eq!(who(&first, &bearer).await, Ok(Principal::admin()));
    assert_eq!(who(&second, &bearer).await, Err(AuthError::Wrong));
    assert_eq!(who(&first, &authorization("Bearer ")).await, Err(AuthError::Wrong));
}

#[tokio::test]
async fn what_a_browser_attaches_by_itself_changes_nothing_for_another_site() {
    let data = TempDir::new().unwrap();
    let identity = founded(&data).await;
    let cookie = session(&identity, "open sesame").await;
    for mut headers in [cookie.clone(), basic("admin", "open sesame")] {
        assert_eq!(who(&identity, &headers).await, Ok(Principal::admin()));
        headers.insert("sec-fetch-site", "cross-site".parse().unwrap());
        assert_eq!(who(&identity, &headers).await, Err(AuthError::CrossSite));
        assert!(identity.authenticate(&headers, Intent::Read, CALLER).await.is_ok());
    }
    identity.logout(&cookie, CALLER);
    assert_eq!(who(&identity, &cookie).await, Err(AuthError::Missing));
}

#[tokio::test]
async fn an_unusable_password_or_file_makes_no_account() {
    let data = TempDir::new().unwrap();
    let file = data.path().join("accounts.json");
    for password in ["", &"x".repeat(1025)] {
        let outcome = open(&data).await.unwrap().ensure_admin(Some(password)).await;
        assert!(matches!(outcome, Err(IdentityError::Password)) && !file.exists());
    }
    std::fs::write(&file, "{").unwrap();
    assert!(matches!(open(&data).await, Err(IdentityError::Damaged { .. })));
    std::fs::write(&file, r#"{"format": 2}"#).unwrap();
    assert!(matches!(open(&data).await, Err(IdentityError::Format(2))));
}
