//! The OpenAPI document says what the routes do.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use http::Method;

use super::*;
use crate::{v1, wire};

static DOCUMENT: LazyLock<Value> = LazyLock::new(|| serde_json::from_str(v1::OPENAPI).unwrap());

fn resolve(value: &Value) -> &Value {
    match value["$ref"].as_str() {
        Some(target) => DOCUMENT.pointer(&target[1..]).unwrap_or_else(|| panic!("{target} is not defined")),
        None => value,
    }
}

/// Panics if `answer` is not one that the document gives for this route.
pub(super) fn check(method: &Method, path: &str, answer: &Answer) {
    let Some(path) = path.strip_prefix(wire::PREFIX) else { return };
    let mut routes = v1::routes().into_iter();
    let Some(route) =
        routes.find(|route| route.method.as_ref() == Some(method) && route.id_in(path).is_some())
    else {
        return;
    };
    let status = if answer.status >= 400 { "default".to_owned() } else { answer.status.to_string() };
    let response =
        resolve(&DOCUMENT["paths"][route.path][method.as_str().to_lowercase()]["responses"][status]);
    assert!(response.is_object(), "{method} {path} gave the undocumented status {}", answer.status);
    if let Some(content) = response["content"].get("application/json") {
        assert!(
            fits(&answer.json(), &content["schema"]),
            "{method} {path}: {} is not as documented",
            answer.json()
        );
    }
}

/// Stricter than JSON Schema: an object must have exactly the documented keys.
fn fits(value: &Value, schema: &Value) -> bool {
    let schema = resolve(schema);
    let is = |kind: &str| {
        schema["type"] == kind || schema["type"].as_array().is_some_and(|kinds| kinds.contains(&kind.into()))
    };
    if let Some(choices) = schema["oneOf"].as_array() {
        return choices.iter().any(|choice| fits(value, choice));
    }
    match value {
        Value::Null => is("null"),
        Value::Bool(_) => is("boolean"),
        Value::Number(number) => is("number") || (is("integer") && !number.is_f64()),
        Value::String(_) => {
            is("string") && schema["enum"].as_array().is_none_or(|names| names.contains(value))
        }
        Value::Array(items) => is("array") && items.iter().all(|item| fits(item, &schema["items"])),
        Value::Object(fields) => {
            is("object")
                && schema["properties"].as_object().is_none_or(|documented| {
                    documented.len() == fields.len()
                        && fields
                            .iter()
                            .all(|(key, field)| documented.get(key).is_some_and(|schema| fits(field, schema)))
                })
        }
    }
}

#[test]
fn the_document_has_exactly_the_routes() {
    let routes =
        v1::routes().into_iter().map(|route| (route.path, route.method.unwrap().as_str().to_lowercase()));
    let documented = DOCUMENT["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(|method| (path.as_str(), method.clone()))
    });
    assert_eq!(routes.collect::<BTreeSet<_>>(), documented.collect());
}

#[test]
fn every_reference_leads_somewhere() {
    let mut unvisited = vec![&*DOCUMENT];
    while let Some(value) = unvisited.pop() {
        resolve(value);
        unvisited.extend(value.as_object().into_iter().flat_map(|fields| fields.values()));
        unvisited.extend(value.as_array().into_iter().flatten());
    }
}
