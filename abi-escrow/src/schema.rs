//! The part of JSON Schema that a buyer may use: checking an output against it takes time in
//! proportion to that output.

use serde_json::Value;

const MAX_SUBSCHEMAS: usize = 1000;
const MAX_DEPTH: usize = 16;
/// How many subschemas may apply to any one value of an output.
const MAX_BREADTH: usize = 64;
/// The bytes of `enum`, `const` or `required` that count as one subschema.
const CONSTANT_BYTES: usize = 64;
/// Explaining why no branch fits keeps errors for each value and each subschema that applies to it.
const MAX_EXPLAINED: usize = 8 * 1024;

const ASSERTIONS: &[&str] = &[
    "type",
    "required",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
];
const SETS_TYPE: &[&str] = &["type", "enum", "const", "allOf", "anyOf", "oneOf"];
const ANNOTATIONS: &[&str] = &[
    "$schema",
    "$comment",
    "$defs",
    "definitions",
    "title",
    "description",
    "default",
    "examples",
    "format",
    "deprecated",
    "readOnly",
    "writeOnly",
];

/// A schema that is within the limits.
pub(crate) struct Schema {
    validator: jsonschema::Validator,
    /// The most values in an output whose failure is explained.
    explained_values: usize,
}

struct Walk<'a> {
    root: &'a Value,
    subschemas: usize,
    has_branches: bool,
}

impl Schema {
    pub(crate) fn new(schema: &Value) -> Result<Self, String> {
        let mut walk = Walk { root: schema, subschemas: 0, has_branches: false };
        let breadth = walk.breadth(schema, 0)?;
        if breadth > MAX_BREADTH {
            return Err("it checks one value against too many branches or constants".into());
        }
        let options = jsonschema::draft202012::options().should_validate_formats(false);
        let mut expanded = walk.expanded(schema);
        // `required` and `properties` alone would pass any output that is not an object.
        if let Value::Object(root) = &mut expanded
            && root.keys().all(|it| !SETS_TYPE.contains(&it.as_str()))
        {
            root.insert("type".into(), "object".into());
        }
        let validator = options.build(&expanded);
        let validator = validator.map_err(|error| format!("it is not a JSON Schema: {error}"))?;
        let explained_values = if walk.has_branches { MAX_EXPLAINED / breadth } else { usize::MAX };
        Ok(Self { validator, explained_values })
    }

    /// Says what is wrong with `output`, which has at most that many values.
    pub(crate) fn check(&self, output: &Value, values: usize) -> Result<(), String> {
        if self.validator.is_valid(output) {
            return Ok(());
        }
        let is_cheap = values <= self.explained_values;
        Err(match is_cheap.then(|| self.validator.validate(output)) {
            Some(Err(error)) => format!("output{}: {}", error.instance_path(), error.masked()),
            _ => "the output does not fit the schema".into(),
        })
    }
}

impl<'a> Walk<'a> {
    /// Follows every reference, so a schema that refers to itself runs into the limits.
    fn breadth(&mut self, schema: &'a Value, depth: usize) -> Result<usize, String> {
        self.subschemas += 1;
        if self.subschemas > MAX_SUBSCHEMAS || depth > MAX_DEPTH {
            return Err(format!(
                "it refers to itself, or has over {MAX_SUBSCHEMAS} subschemas or {MAX_DEPTH} levels"
            ));
        }
        let (mut here, mut below) = (1, 0);
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            self.has_branches |= matches!(&**keyword, "anyOf" | "oneOf");
            let mut breadths = |subschemas: Vec<&'a Value>| -> Result<Vec<usize>, String> {
                subschemas.into_iter().map(|it| self.breadth(it, depth + 1)).collect()
            };
            match &**keyword {
                "enum" | "const" | "required" => here += value.to_string().len() / CONSTANT_BYTES,
                "allOf" | "anyOf" | "oneOf" | "not" => {
                    here += breadths(inside(keyword, value))?.iter().sum::<usize>()
                }
                "properties" | "additionalProperties" | "items" | "prefixItems" => {
                    below = breadths(inside(keyword, value))?.into_iter().fold(below, usize::max);
                }
                "$ref" => here += self.breadth(self.target(value)?, depth + 1)?,
                known if ASSERTIONS.contains(&known) || ANNOTATIONS.contains(&known) => {}
                unknown => {
                    return Err(format!(
                        "{unknown:.40} is not supported; use properties, additionalProperties, items, \
                        prefixItems, enum, const, allOf, anyOf, oneOf, not, $ref, {}",
                        ASSERTIONS.join(", ")
                    ));
                }
            }
        }
        Ok(here + below)
    }

    fn target(&self, reference: &Value) -> Result<&'a Value, String> {
        let pointer = reference.as_str().and_then(|it| it.strip_prefix('#'));
        let target = pointer.and_then(|pointer| self.root.pointer(pointer));
        target.ok_or_else(|| "a $ref must name a part of this schema, such as #/$defs/item".into())
    }

    /// What was measured, and nothing else: the validator gets no reference or dialect to resolve.
    fn expanded(&self, schema: &Value) -> Value {
        let Value::Object(keywords) = schema else { return schema.clone() };
        let mut kept = serde_json::Map::new();
        for (keyword, value) in
            keywords.iter().filter(|(it, _)| !ANNOTATIONS.contains(&it.as_str()))
        {
            let value = match (&**keyword, value) {
                ("$ref", _) => continue,
                ("properties", Value::Object(each)) => {
                    each.iter().map(|(name, it)| (name.clone(), self.expanded(it))).collect()
                }
                ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(each)) => {
                    each.iter().map(|it| self.expanded(it)).collect()
                }
                ("not" | "items" | "additionalProperties", one) => self.expanded(one),
                (_, other) => other.clone(),
            };
            kept.insert(keyword.clone(), value);
        }
        match keywords.get("$ref").and_then(|reference| self.target(reference).ok()) {
            Some(target) => serde_json::json!({ "allOf": [kept, self.expanded(target)] }),
            None => kept.into(),
        }
    }
}

/// The subschemas of one keyword.
fn inside<'a>(keyword: &str, value: &'a Value) -> Vec<&'a Value> {
    match value {
        Value::Object(each) if keyword == "properties" => each.values().collect(),
        Value::Array(each) => each.iter().collect(),
        one => vec![one],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(schema: Value) -> String {
        Schema::new(&schema).err().expect("it was accepted")
    }

    #[test]
    fn a_failure_names_the_place_and_the_rule() {
        let schema = Schema::new(&json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "$defs": { "score": { "type": "integer", "maximum": 10 } },
            "required": ["scores"],
            "properties": { "scores": { "items": { "$ref": "#/$defs/score" } }, "$ref": { "const": 1 } },
        }))
        .unwrap();
        assert_eq!(schema.check(&json!({ "scores": [1, 10], "$ref": 1 }), 0), Ok(()));
        let why = schema.check(&json!({ "scores": [1, 11] }), 0).unwrap_err();
        assert!(why.starts_with("output/scores/1: ") && why.contains("maximum of 10"), "{why}");
        assert!(schema.check(&json!({}), 0).unwrap_err().contains("\"scores\" is a required"));
        assert!(schema.check(&json!({ "scores": [], "$ref": 2 }), 0).is_err());
        assert!(schema.check(&json!(0), 0).unwrap_err().contains("not of type \"object\""));
    }

    #[test]
    fn what_could_fetch_or_run_away_is_refused() {
        for reference in ["https://schemas.invalid/a.json", "file:///a.json", "#/$defs/missing"] {
            assert!(refusal(json!({ "$ref": reference })).contains("a part of this schema"));
        }
        assert!(refusal(json!({ "items": { "$ref": "#" } })).contains("refers to itself"));
        let twice =
            |next: usize| json!({ "allOf": vec![json!({ "$ref": format!("#/$defs/{next}") }); 4] });
        let mut doubling: Vec<_> = (1..7).map(twice).collect();
        doubling.push(json!({}));
        assert!(refusal(json!({ "$defs": doubling, "$ref": "#/$defs/0" })).contains("subschemas"));
        assert!(refusal(json!({ "items": { "anyOf": vec![json!({}); 64] } })).contains("too many"));
        assert!(
            refusal(json!({ "items": { "required": vec!["name"; 700] } })).contains("too many")
        );
        for keyword in
            ["pattern", "uniqueItems", "$dynamicRef", "$id", "unevaluatedItems", "min", "requried"]
        {
            assert!(refusal(json!({ "not": { keyword: "a" } })).starts_with(keyword));
        }
        assert!(refusal(json!({ "type": "text" })).contains("not a JSON Schema"));
    }
}
