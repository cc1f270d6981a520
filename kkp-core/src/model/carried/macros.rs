//! The macros that declare a lossless model.

/// Declares lossless structs. Each field is written `name: Type = "wireName"`.
#[doc(hidden)]
#[macro_export]
macro_rules! __model {
    ($(
        $(#[$meta:meta])*
        $vis:vis struct $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty = $key:literal,)* }
    )*) => {$(
        $(#[$meta])*
        #[derive(Clone, Default)]
        #[non_exhaustive]
        $vis struct $name {
            $($(#[$field_meta])* $vis $field: $type,)*
            /// Every other field, carried untouched.
            $vis extra: $crate::Extra,
        }

        $crate::__private::model::paste! {
            #[allow(dead_code)]
            impl $name {$(
                #[doc = "Sets `" $field "`."]
                #[must_use]
                $vis fn [<with_ $field>](mut self, value: impl Into<$type>) -> Self {
                    self.$field = value.into();
                    self
                }
            )*}
        }

        const _: () = {
            use $crate::__private::error::Violations;
            use $crate::__private::model::{self, Field, serde};
            use $crate::serde_json::{Map, Value};

            #[doc(hidden)]
            impl Field for $name {
                fn expected() -> String {
                    "an object".into()
                }
                fn fits(value: &Value) -> bool {
                    value.is_object()
                }
                fn from_json(value: Value) -> Self {
                    let Value::Object(mut fields) = value else { return Self::default() };
                    Self { $($field: model::take_field(&mut fields, $key),)* extra: fields.into() }
                }
                fn to_json(&self) -> Value {
                    let mut fields = Map::clone(&self.extra);
                    $(model::write_field(&mut fields, $key, &self.$field);)*
                    Value::Object(fields)
                }
                fn is_unset(&self) -> bool {
                    self.extra.is_empty() $(&& self.$field.is_unset())*
                }
                fn check(&self, path: &str, found: &mut Violations) {
                    $(model::check_field(&self.extra, $key, &self.$field, path, found);)*
                }
                fn show(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    let mut out = f.debug_struct(stringify!($name));
                    $(if !self.$field.is_unset() {
                        out.field(stringify!($field), &std::fmt::from_fn(|f| self.$field.show(f)));
                    })*
                    if !self.extra.is_empty() {
                        out.field("extra", &self.extra);
                    }
                    out.finish()
                }
            }

            impl std::fmt::Debug for $name {
                fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    self.show(f)
                }
            }

            impl PartialEq for $name {
                fn eq(&self, other: &Self) -> bool {
                    self.to_json() == other.to_json()
                }
            }

            impl serde::Serialize for $name {
                fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                    serde::Serialize::serialize(&self.to_json(), serializer)
                }
            }

            impl<'de> serde::Deserialize<'de> for $name {
                fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                    match <Value as serde::Deserialize>::deserialize(deserializer)? {
                        value @ Value::Object(_) => Ok(Self::from_json(value)),
                        _ => Err(serde::de::Error::custom(concat!(stringify!($name), " must be an object"))),
                    }
                }
            }
        };
    )*};
}

/// Makes a model with a `metadata` field a Kubernetes resource. `apiVersion` and `kind` are carried.
#[doc(hidden)]
#[macro_export]
macro_rules! __resource {
    ($name:ident, $group:literal, $version:literal, $kind:literal, $plural:literal, $scope:ident) => {
        impl $crate::k8s_openapi::Resource for $name {
            const API_VERSION: &'static str = concat!($group, "/", $version);
            const GROUP: &'static str = $group;
            const KIND: &'static str = $kind;
            const VERSION: &'static str = $version;
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = $crate::k8s_openapi::$scope;
        }

        impl $crate::k8s_openapi::Metadata for $name {
            type Ty = $crate::kube::api::ObjectMeta;

            fn metadata(&self) -> &Self::Ty {
                &self.metadata
            }
            fn metadata_mut(&mut self) -> &mut Self::Ty {
                &mut self.metadata
            }
        }

        impl $name {
            /// Fails if a typed field holds a value of the wrong type, naming each such field.
            ///
            /// Decoding lets those through, so that one bad object cannot fail a whole list; they read
            /// as unset. The SDK's operations call this first.
            pub fn check_types(&self) -> $crate::Result<()> {
                let name = self.metadata.name.as_deref().unwrap_or_default();
                $crate::__private::model::check_types(self, "", format_args!("{} {name}", $kind))
            }

            fn named(name: String) -> Self {
                let mut object = Self::default();
                object.metadata.name = Some(name);
                object.extra.insert("apiVersion".into(), concat!($group, "/", $version).into());
                object.extra.insert("kind".into(), $kind.into());
                object
            }
        }
    };
}
