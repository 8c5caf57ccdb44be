# Native code finds these classes and members by name.
-keep class dev.decrest.Native { *; }
-keep class dev.decrest.OpenArguments { <fields>; }
-keep class dev.decrest.Conditions { <fields>; }
-keep class dev.decrest.Advice
-keep class dev.decrest.AdviceListener
-keep class dev.decrest.TensorBuffer
-keepclassmembers enum dev.decrest.DecrestException$Status { *; }
